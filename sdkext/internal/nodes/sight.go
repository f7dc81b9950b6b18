package nodes

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
)

const (
	everyNamespace = "*"
	// unusedName stands for a job, or a part of a namespace's name, that nobody has.
	unusedName = "nomad-autoscaler-capacity-acl-check"
)

// checkSight fails unless the token may read the allocations of every
// namespace. Nomad leaves the others out of a node's list with no error, so
// their absence would prove nothing.
//
// Nomad itself is asked, by reading a job in each namespace that could have a
// rule of its own. The answer is not kept, since a policy may change at any time.
func (c *Cluster) checkSight(ctx context.Context) error {
	token, _, err := c.client.ACLTokens().Self(new(api.QueryOptions).WithContext(ctx))
	if err == nil && token != nil && token.Type == "management" || aclsAreOff(err) {
		return nil
	}
	namespaces, err := c.namespacesToCheck(ctx)
	if err != nil {
		return fmt.Errorf("checking what the Nomad token may read: %w", err)
	}
	return cmp.Or(guard.Each(namespaces, nomadapi.Concurrency, func(namespace string) error {
		query := &api.QueryOptions{Namespace: strings.ReplaceAll(namespace, "*", unusedName)}
		_, _, err := c.client.Jobs().Info(unusedName, query.WithContext(ctx))
		switch {
		case nomadapi.StatusCode(err) == http.StatusForbidden:
			return fmt.Errorf("the Nomad token lacks read-job in namespace %q, so a busy node could look empty", namespace)
		case err != nil && nomadapi.StatusCode(err) != http.StatusNotFound:
			return fmt.Errorf("checking what the Nomad token may read: %w", err)
		}
		return nil
	})...)
}

func aclsAreOff(err error) bool {
	return nomadapi.StatusCode(err) == http.StatusBadRequest && strings.Contains(err.Error(), "ACL support disabled")
}

// namespacesToCheck gives names and patterns. Nomad lists only the namespaces
// in which the token may do something, so one that is denied outright shows
// only in the token's policies. Not every kind of token may read its own.
func (c *Cluster) namespacesToCheck(ctx context.Context) ([]string, error) {
	query := new(api.QueryOptions).WithContext(ctx)
	names := []string{everyNamespace, api.DefaultNamespace}
	listed, _, err := c.client.Namespaces().List(query)
	if unanswered(err) {
		return nil, err
	}
	for _, namespace := range listed {
		names = append(names, namespace.Name)
	}

	policies, _, err := c.client.ACLPolicies().List(query)
	if unanswered(err) {
		return nil, err
	}
	for _, stub := range policies {
		policy, _, err := c.client.ACLPolicies().Info(stub.Name, query)
		if unanswered(err) {
			return nil, err
		}
		if policy != nil {
			names = append(names, namespacesIn(policy.Rules)...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// unanswered tells a fault, after which nothing is known, from a plain no, which
// may also be that ACLs are off.
func unanswered(err error) bool {
	plainNo := []int{http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound}
	return err != nil && !slices.Contains(plainNo, nomadapi.StatusCode(err))
}

var namespaceLabel = regexp.MustCompile(`\bnamespace"?\s+"?([a-zA-Z0-9*-]+)"?\s*\{`)

// namespacesIn finds the labels of a policy's namespace rules, in HCL or JSON.
// One too many, as from a comment, costs only a call.
func namespacesIn(rules string) []string {
	var document struct{ Namespace map[string]any }
	if json.Unmarshal([]byte(rules), &document) == nil {
		return slices.Sorted(maps.Keys(document.Namespace))
	}
	var names []string
	for _, match := range namespaceLabel.FindAllStringSubmatch(rules, -1) {
		names = append(names, match[1])
	}
	return names
}
