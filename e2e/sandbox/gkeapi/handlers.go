package gkeapi

import (
	"cmp"
	"slices"
)

func newListResponse(field string, items []jsonObject) jsonObject {
	if len(items) == 0 {
		return jsonObject{}
	}
	return jsonObject{field: items}
}

func (a *API) listOperations(r request) (jsonObject, error) {
	var found []jsonObject
	for _, op := range a.operations {
		if r.matchesCluster(op.cluster) {
			found = append(found, op.toMessage())
		}
	}
	return newListResponse("operations", found), nil
}

func (a *API) getOperation(r request) (jsonObject, error) {
	name := r.Cluster // The operation name has the position of a cluster name in the path.
	for _, op := range a.operations {
		if r.matchesCluster(op.cluster) && op.name == name {
			return op.toMessage(), nil
		}
	}
	return nil, newNotFoundError("Not found: %s/operations/%s.", r.getParentPath(r.Project), name)
}

func (a *API) listClusters(r request) (jsonObject, error) {
	var found []jsonObject
	for _, c := range a.clusters {
		if r.matchesCluster(c) {
			found = append(found, c.state)
		}
	}
	return newListResponse("clusters", found), nil
}

func (a *API) findCluster(r request) (*cluster, error) {
	for _, c := range a.clusters {
		if r.matchesCluster(c) && c.Cluster == r.Cluster {
			return c, nil
		}
	}
	return nil, newNotFoundError("Not found: %s.", r.getResourcePath(r.Project))
}

func (a *API) getCluster(r request) (jsonObject, error) {
	c, err := a.findCluster(r)
	if err != nil {
		return nil, err
	}
	return c.state, nil
}

func (a *API) createCluster(r request) (jsonObject, error) {
	body, err := r.decodeBody("CreateClusterRequest")
	if err != nil {
		return nil, err
	}
	r.Cluster = getString(body, "cluster.name")
	if _, err := a.findCluster(r); err == nil {
		return nil, newAlreadyExistsError("Already exists: %s.", r.getResourcePath(r.Project))
	}
	c, err := newCluster(r.Name, getTyped[jsonObject](body, "cluster"))
	if err == nil {
		err = a.validateReferences(c)
	}
	if err != nil {
		return nil, err
	}
	if c.machines, err = a.provision(c.Name); err != nil {
		return nil, err
	}
	c.state["status"] = "PROVISIONING"
	a.clusters = append(a.clusters, c)
	c.publishState()
	a.attachCluster(c)
	fail := consumeFlag(&a.failsNextCreation)
	return a.startOperation(&operation{kind: "CREATE_CLUSTER", cluster: c, duration: a.duration, applyEffect: func() error { return finishProvisioning(c.state, fail) }})
}

// consumeFlag clears a one-shot flag and returns its previous value.
func consumeFlag(flag *bool) (wasSet bool) {
	wasSet, *flag = *flag, false
	return wasSet
}

func (a *API) deleteCluster(r request) (jsonObject, error) {
	c, err := a.findCluster(r)
	if err != nil {
		return nil, err
	}
	message, err := a.startOperation(&operation{kind: "DELETE_CLUSTER", cluster: c, duration: a.duration, applyEffect: func() error {
		a.removeCluster(c)
		return nil
	}})
	if err == nil {
		c.state["status"] = "STOPPING"
		c.publishState()
	}
	return message, err
}

func (a *API) removeCluster(c *cluster) {
	a.clusters = slices.DeleteFunc(a.clusters, func(other *cluster) bool { return other == c })
	c.machines.DeleteMachines()
}

// dryRunChange applies mutate to a copy of the cluster, and returns the copy's state and its validation error.
func (a *API) dryRunChange(c *cluster, mutate func(*cluster) error) (jsonObject, error) {
	if c.state["status"] == "ERROR" {
		return nil, newPreconditionError("Cluster is in ERROR state and cannot be updated.")
	}
	candidate := &cluster{Name: c.Name, state: deepCopy(c.state).(jsonObject)}
	err := mutate(candidate)
	omitZeroValues(candidate.state, "Cluster")
	return candidate.state, cmp.Or(err, candidate.validateState(), a.validateReferences(candidate))
}

// startChange validates mutate immediately, and applies its result when op completes.
func (a *API) startChange(op *operation, mutate func(*cluster) error) (jsonObject, error) {
	changed, err := a.dryRunChange(op.cluster, mutate)
	if err != nil {
		return nil, err
	}
	ignored := a.ignoresNextUpdate
	op.duration, op.applyEffect = a.duration, func() error {
		switch {
		case ignored:
		case op.pool == "": // No other operation can have run concurrently.
			op.cluster.state = changed
		default:
			pool, _ := (&cluster{state: changed}).findPool(op.pool)
			if i := slices.IndexFunc(op.cluster.listPools(), func(p jsonObject) bool { return p["name"] == op.pool }); i >= 0 {
				getTyped[[]any](op.cluster.state, "nodePools")[i] = pool
			}
		}
		return nil
	}
	message, err := a.startOperation(op)
	if err == nil {
		a.ignoresNextUpdate = false
	}
	return message, err
}

func (a *API) updateCluster(r request) (jsonObject, error) {
	method := clusterMethods[r.verb]
	body, err := r.decodeBody(method.request)
	c, findErr := a.findCluster(r)
	if err := cmp.Or(err, findErr); err != nil {
		return nil, err
	}
	kind := "UPDATE_CLUSTER"
	if hasValue(body, "update.desiredMasterVersion") || r.verb == "updateMaster" {
		kind = "UPGRADE_MASTER"
	}
	return a.startChange(&operation{kind: kind, cluster: c}, func(c *cluster) error { return method.apply(c, body) })
}

// findStandardCluster returns the request's cluster and, if the path names one, its pool. It rejects Autopilot clusters.
func (a *API) findStandardCluster(r request) (c *cluster, pool jsonObject, err error) {
	if c, err = a.findCluster(r); err != nil {
		return nil, nil, err
	}
	if getBool(c.state, "autopilot.enabled") {
		return nil, nil, newBadRequestError(autopilotPoolsMessage)
	}
	if r.item != "" {
		pool, err = c.findPool(r.item)
	}
	return c, pool, err
}

func (a *API) listPools(r request) (jsonObject, error) {
	c, _, err := a.findStandardCluster(r)
	if err != nil {
		return nil, err
	}
	return newListResponse("nodePools", c.listPools()), nil
}

func (a *API) getPool(r request) (jsonObject, error) {
	_, pool, err := a.findStandardCluster(r)
	return pool, err
}

func (a *API) createPool(r request) (jsonObject, error) {
	body, err := r.decodeBody("CreateNodePoolRequest")
	c, _, findErr := a.findStandardCluster(r)
	if err := cmp.Or(err, findErr); err != nil {
		return nil, err
	}
	setDefaults(body, jsonObject{"nodePool": jsonObject{}})
	add := func(c *cluster) error { return c.addPool(getTyped[jsonObject](body, "nodePool"), "PROVISIONING") }
	if _, err := a.dryRunChange(c, add); err != nil {
		return nil, err
	}
	name, fail := getString(body, "nodePool.name"), a.failsNextCreation
	message, err := a.startOperation(&operation{kind: "CREATE_NODE_POOL", cluster: c, pool: name, duration: a.duration, applyEffect: func() error {
		pool, err := c.findPool(name)
		if err != nil {
			return err
		}
		return finishProvisioning(pool, fail)
	}})
	if err != nil {
		return nil, err
	}
	a.failsNextCreation = false
	defer c.publishState()
	return message, add(c)
}

func (a *API) updatePool(r request) (jsonObject, error) {
	method := poolMethods[r.verb]
	body, err := r.decodeBody(method.request)
	c, _, findErr := a.findStandardCluster(r)
	if err := cmp.Or(err, findErr); err != nil {
		return nil, err
	}
	if r.verb == "setSize" {
		setDefaults(body, jsonObject{"nodeCount": 0})
	}
	return a.startChange(&operation{kind: method.operation, cluster: c, pool: r.item}, func(c *cluster) error { return c.updateNamedPool(r.item, body) })
}

func (a *API) deletePool(r request) (jsonObject, error) {
	c, pool, err := a.findStandardCluster(r)
	if err != nil {
		return nil, err
	}
	message, err := a.startOperation(&operation{kind: "DELETE_NODE_POOL", cluster: c, pool: r.item, duration: a.duration, applyEffect: func() error {
		c.removePool(r.item)
		return nil
	}})
	if err == nil {
		pool["status"] = "STOPPING"
	}
	return message, err
}
