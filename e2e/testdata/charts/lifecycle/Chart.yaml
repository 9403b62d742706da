# The test copies this chart as versions 1.0.0 and 2.0.0, and enables a random subset of its features.
apiVersion: v2
name: lifecycle
version: 1.0.0
