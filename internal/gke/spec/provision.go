package spec

// ListNetworkPaths returns the paths of the declared fields that select or create a network.
func (s *Spec) ListNetworkPaths() []string {
	return filterSetPaths(clusterSchema, s.desired, "network subnetwork ipAllocationPolicy.createSubnetwork ipAllocationPolicy.useRoutes "+
		podRangeNamePath+" "+serviceRangeNamePath)
}

func (s *Spec) clone() *Spec {
	return &Spec{Decoder: s.Decoder, desired: copyMessage(clusterSchema, s.desired)}
}

// WithPrivateNetwork returns a copy of s in the network and subnetwork name. Its nodes are private unless s says otherwise.
func (s *Spec) WithPrivateNetwork(name string) *Spec {
	result := s.clone()
	result.desired["network"], result.desired["subnetwork"] = name, name
	setValue(result.desired, "ipAllocationPolicy.useIpAliases", true)
	if s.getDeclaredValue(privateNodesPath) == nil {
		setValue(result.desired, privateNodesPath, true)
	}
	return result
}

// WithNodeServiceAccount returns a copy of s in which email is the account of all nodes that name no other.
func (s *Spec) WithNodeServiceAccount(email string) *Spec {
	result := s.clone()
	setAccount := func(message Message, path string) {
		if getValue(message, path+".serviceAccount") == nil {
			setValue(message, path+".serviceAccount", email)
			setDefault(message, path+".oauthScopes", []any{scopePrefix + "cloud-platform"}) // The account's roles limit access.
		}
	}
	for _, pool := range getList[Message](result.desired, "nodePools") {
		setAccount(pool, "config")
	}
	if filterSetPaths(clusterSchema, s.desired, "nodeConfig initialNodeCount") != nil {
		setAccount(result.desired, "nodeConfig")
	}
	if getBool(s.desired, autopilotPath) || getBool(s.desired, "autoscaling.enableNodeAutoprovisioning") {
		setAccount(result.desired, autoprovisionedDefaultsPath)
	}
	return result
}
