package gkeapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gkeup/gkeup/e2e/sandbox/identity"
)

func (a *API) withLock(do func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	do()
}

// SetOperationDuration sets the duration of subsequent operations.
func (a *API) SetOperationDuration(d time.Duration) { a.withLock(func() { a.duration = d }) }

// EnableEagerStart makes CREATE_CLUSTER last until the control plane has started.
func (a *API) EnableEagerStart() { a.withLock(func() { a.isEagerStart = true }) }

// InjectStockout makes the next creation of a cluster or pool fail with status ERROR.
func (a *API) InjectStockout() { a.withLock(func() { a.failsNextCreation = true }) }

// IgnoreNextUpdate makes the next update succeed without an effect.
func (a *API) IgnoreNextUpdate() { a.withLock(func() { a.ignoresNextUpdate = true }) }

// FinishOperations completes all running operations. With EnableEagerStart, it first waits for their control planes.
func (a *API) FinishOperations() {
	var operations []*operation
	a.withLock(func() { operations = slices.Clone(a.operations) })
	a.withLock(func() { a.completeResourceOperations(time.Now().AddDate(300, 0, 0)) })
	for _, op := range operations {
		op.waitForControlPlane()
		a.withLock(func() { a.completeOperation(op) })
	}
}

// ListCalls returns the calls of owner's users, oldest first.
func (a *API) ListCalls(owner string) (calls []Call) {
	a.withLock(func() {
		calls = slices.DeleteFunc(slices.Clone(a.calls), func(c Call) bool { return c.User.Owner != owner })
	})
	return calls
}

// CreateCluster creates a cluster immediately from a Cluster message in JSON, whose name field it sets.
func (a *API) CreateCluster(name Name, message string) error {
	var state jsonObject
	if err := json.Unmarshal([]byte(message), &state); err != nil {
		return err
	}
	state["name"] = name.Cluster
	a.mu.Lock()
	defer a.mu.Unlock()
	path := "/v1beta1/" + name.getParentPath(name.Project) + "/clusters"
	if _, err := a.routeRequest(identity.User{}, http.MethodPost, &url.URL{Path: path}, []byte(encodeJSON(jsonObject{"cluster": state}))); err != nil {
		return err
	}
	a.completeOperation(a.operations[len(a.operations)-1])
	return nil
}

// withCluster calls action under the lock with the newest cluster that has name, or with the newest of all if name is "".
func (a *API) withCluster(name string, action func(*cluster) error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, c := range slices.Backward(a.clusters) {
		if name == "" || c.Cluster == name {
			return action(c)
		}
	}
	return errors.New(strings.TrimSpace("no such cluster " + name))
}

// DeleteCluster deletes a cluster immediately, without an operation.
func (a *API) DeleteCluster(name string) error {
	return a.withCluster(name, func(c *cluster) error {
		for _, op := range a.listRunningOperations(c) {
			op.end, op.err = time.Now(), errors.New("the cluster was deleted")
		}
		a.removeCluster(c)
		return nil
	})
}

// StartOperation starts a GKE-initiated operation without an effect, on pool or, if pool is "", on the cluster.
func (a *API) StartOperation(name, kind, pool string, d time.Duration) error {
	return a.withCluster(name, func(c *cluster) error {
		_, err := a.startOperation(&operation{kind: kind, cluster: c, pool: pool, duration: d, applyEffect: func() error { return nil }})
		return err
	})
}

// DescribeCluster returns the value at the dotted path: a string unquoted, other values as JSON.
// "nodePools.NAME" selects a pool.
func (a *API) DescribeCluster(name, path string) (value string, err error) {
	err = a.withCluster(name, func(c *cluster) error {
		owner, path, err := c.resolvePath(path)
		value = encodeJSON(owner)
		if path != "" {
			value = encodeJSON(getValue(owner, path))
			if s, isText := getValue(owner, path).(string); isText {
				value = s
			}
		}
		return err
	})
	return value, err
}

// EditCluster sets the value at path without validation, and normalizes the cluster. value is parsed as JSON,
// or else used as a string. null deletes the field, and a path with the suffix "+" appends to a list.
func (a *API) EditCluster(name, path, value string) error {
	var parsed any
	if json.Unmarshal([]byte(value), &parsed) != nil {
		parsed = value
	}
	return a.withCluster(name, func(c *cluster) error {
		path, appending := strings.CutSuffix(path, "+")
		owner, path, err := c.resolvePath(path)
		if err != nil {
			return err
		}
		if appending {
			parsed = append(getTyped[[]any](owner, path), parsed)
		}
		setValue(owner, path, parsed)
		c.publishState()
		// An old cluster can lack a field that normalizeState sets.
		if parsed == nil {
			setValue(owner, path, nil)
		}
		return nil
	})
}

// UpgradeCluster sets the version of the control plane and all pools, as an automatic upgrade does.
func (a *API) UpgradeCluster(name, alias string) error {
	return a.withCluster(name, func(c *cluster) error {
		version, err := resolveMasterVersion(alias, "")
		if err != nil {
			return err
		}
		c.state["currentMasterVersion"] = version
		for _, pool := range c.listPools() {
			pool["version"] = version
		}
		c.publishState()
		return nil
	})
}

// AutoProvisionPool adds a pool as node auto-provisioning does.
func (a *API) AutoProvisionPool(name, pool string) error {
	return a.withCluster(name, func(c *cluster) error {
		defer c.publishState()
		return c.addPool(newAutoprovisionedPool(pool), "RUNNING")
	})
}

// RefreshAddresses updates the endpoint fields from Machines.GetAddresses.
func (a *API) RefreshAddresses(name string) error {
	return a.withCluster(name, func(c *cluster) error {
		c.publishState()
		return nil
	})
}

func (c *cluster) resolvePath(path string) (owner jsonObject, rest string, err error) {
	inPool, ok := strings.CutPrefix(path, "nodePools.")
	if !ok {
		return c.state, path, nil
	}
	name, rest, _ := strings.Cut(inPool, ".")
	if owner, err = c.findPool(name); err != nil {
		return nil, "", fmt.Errorf("cluster %s: %w", c.Cluster, err)
	}
	return owner, rest, nil
}
