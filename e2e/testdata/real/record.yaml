apiVersion: dns.googleapis.com/v1
kind: ResourceRecordSet
metadata: {name: test, zone: "${ZONE}"}
spec: {name: "${NAME}.${DOMAIN}", type: A, ttl: "${STEP}", rrdatas: ["${lb_ip}"]}
