package nomadapi

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
)

const (
	everyNamespace = "*"
	// unusedName stands for a job, or a part of a namespace's name, that nobody has.
	unusedName = "nomad-autoscaler-capacity-acl-check"
)

// CheckSight fails if there is a namespace whose allocations the token may not
// read. Nomad leaves those out of a node's list with no error, so their absence
// would prove nothing.
//
// Nomad itself is asked, by reading a job in each namespace that could have a
// rule of its own. One that is denied outright shows only in the token's
// policies, so proved is unset if Nomad will not show them. The answer is not
// kept, since a policy may change at any time.
//
// also, if not nil, is a further check of each of those namespaces.
func CheckSight(ctx context.Context, client *api.Client, also func(namespace string) error) (proved bool, err error) {
	query := new(api.QueryOptions).WithContext(ctx)
	token, _, err := client.ACLTokens().Self(query)
	if err == nil && token != nil && token.Type == "management" || aclsAreOff(token, err) {
		return true, nil
	}
	ordinary := err == nil

	namespaces, err := namespacesInPolicies(client, query)
	// With a workload identity, only this second reply shows that ACLs are off.
	if aclsAreOff(nil, err) {
		return true, nil
	}
	proved = err == nil
	// Before Nomad 1.11 a workload identity gets a 500 for asking about itself.
	withheld := !ordinary && StatusCode(err) == http.StatusInternalServerError
	if unanswered(err) && !withheld {
		return false, aclCheckFailed(err)
	}

	listed, _, err := client.Namespaces().List(query)
	if unanswered(err) {
		return false, aclCheckFailed(err)
	}
	namespaces = append(namespaces, everyNamespace, api.DefaultNamespace)
	for _, namespace := range listed {
		namespaces = append(namespaces, namespace.Name)
	}
	slices.Sort(namespaces)
	return proved, cmp.Or(guard.Each(slices.Compact(namespaces), Concurrency, func(namespace string) error {
		if err := checkReadJob(ctx, client, namespace); err != nil || also == nil {
			return err
		}
		return also(strings.ReplaceAll(namespace, "*", unusedName))
	})...)
}

// PatternOf gives a namespace that CheckSight has passed to also, as policies write it.
func PatternOf(namespace string) string { return strings.ReplaceAll(namespace, unusedName, "*") }

func checkReadJob(ctx context.Context, client *api.Client, namespace string) error {
	query := &api.QueryOptions{Namespace: strings.ReplaceAll(namespace, "*", unusedName)}
	_, _, err := client.Jobs().Info(unusedName, query.WithContext(ctx))
	switch {
	case StatusCode(err) == http.StatusForbidden:
		return fmt.Errorf("the Nomad token lacks read-job in namespace %q, so a busy node could look empty", namespace)
	case err != nil && StatusCode(err) != http.StatusNotFound:
		return aclCheckFailed(err)
	}
	return nil
}

// namespacesInPolicies gives the names and patterns that the token's policies
// have rules for, or with an error those that it found.
func namespacesInPolicies(client *api.Client, query *api.QueryOptions) (names []string, err error) {
	policies, _, err := client.ACLPolicies().List(query)
	if err != nil {
		return nil, err
	}
	for _, stub := range policies {
		// RulesJSON is Nomad's own parse of the rules, whichever syntax they are
		// in. The Go client's type leaves it out.
		var policy struct {
			RulesJSON struct{ Namespaces []struct{ Name string } }
		}
		if _, err := client.Raw().Query("/v1/acl/policy/"+url.PathEscape(stub.Name), &policy, query); err != nil {
			return names, err
		}
		for _, namespace := range policy.RulesJSON.Namespaces {
			names = append(names, namespace.Name)
		}
	}
	return names, nil
}

func aclCheckFailed(err error) error {
	return fmt.Errorf("checking what the Nomad token may read: %w", err)
}

// aclsAreOff reads the reply to a token's question about itself. Nomad 1.6 gives
// an error, and 1.11 a token that stands for none.
func aclsAreOff(token *api.ACLToken, err error) bool {
	if err == nil {
		return token != nil && token.AccessorID == "acls-disabled"
	}
	return StatusCode(err) == http.StatusBadRequest && strings.Contains(err.Error(), "ACL support disabled")
}

// unanswered tells a fault, after which nothing is known, from a plain no.
func unanswered(err error) bool {
	plainNo := []int{http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound}
	return err != nil && !slices.Contains(plainNo, StatusCode(err))
}
