package validate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// Nomad has no dry run, but looks at the token before it looks at anything else.
// So each write is tried on something that cannot exist.
const (
	noNode  = "00000000-0000-0000-0000-000000000000"
	noIndex = math.MaxInt64

	ledgerPaths = "nomad-autoscaler-capacity/*"
	// ledgerProbe is beside the groups' records, whose names all end in a hash.
	ledgerProbe = "nomad-autoscaler-capacity/groups/permission-check"

	// lacks begins a denial, in the errors of nomadapi.CheckSight too.
	lacks = "the Nomad token lacks "
)

// tokenCheck asks Nomad what one token may do.
type tokenCheck struct {
	client        *api.Client
	token, region string
	// aclsOff is set only by the releases for which it makes a difference.
	aclsOff  bool
	findings []provider.Finding
}

func (c *tokenCheck) run(ctx context.Context, use *nomadUse) []provider.Finding {
	if !c.known(ctx) {
		return c.findings
	}
	if use.target || use.readsJobs {
		_, _, err := c.client.Nodes().List((&api.QueryOptions{PerPage: 1}).WithContext(ctx))
		c.judge(err, `node "read"`, "no policy can count its nodes", false)
		c.checkSight(ctx, use.readsJobs)
	}
	if use.target {
		c.checkDrain(ctx, !use.drains)
	}
	if use.ledger {
		c.checkLedger(ctx, use.prunes)
	}
	if lock := use.lock; lock != nil {
		c.judge(c.tryWrite(ctx, lock.Namespace, lock.Path), fmt.Sprintf(`"write" on the variable %s in namespace %q`, lock.Path, lock.Namespace),
			"the agent cannot take its high_availability lock", false)
	}
	return c.findings
}

// isIdentity knows a workload identity by the start of every JWT.
func (c *tokenCheck) isIdentity() bool { return strings.HasPrefix(c.token, "eyJ") }

// unknownToken has the answers of Nomad 1.6 and 1.11, of which some come with a 500.
var unknownToken = regexp.MustCompile(`Permission denied|ACL token not found|ACL token expired|acl token lookup failed|failed to parse signed token`)

// known is false if further questions would be pointless.
func (c *tokenCheck) known(ctx context.Context) bool {
	query := new(api.QueryOptions).WithContext(ctx)
	self, _, err := c.client.ACLTokens().Self(query)
	c.aclsOff = nomadapi.StatusCode(err) == http.StatusBadRequest
	if c.isIdentity() {
		// It cannot ask about itself, but every valid one may ask for a list of variables.
		_, _, err = c.client.Variables().PrefixList(ledgerProbe, query)
	}
	expired := self != nil && self.ExpirationTime != nil && self.ExpirationTime.Before(time.Now())
	switch {
	case err != nil && nomadapi.StatusCode(err) == 0:
		c.notChecked("the Nomad token, since Nomad does not answer: %v", err)
	case c.token != "" && (expired || err != nil && unknownToken.MatchString(err.Error())):
		c.deny("Nomad does not know the token, or it has expired, so nothing can be scaled", false)
	default:
		return true
	}
	return false
}

func (c *tokenCheck) checkSight(ctx context.Context, listsJobs bool) {
	proved, err := nomadapi.CheckSight(ctx, c.client, func(namespace string) error {
		if !listsJobs {
			return nil
		}
		_, _, err := c.client.Jobs().List((&api.QueryOptions{Namespace: namespace, PerPage: 1}).WithContext(ctx))
		if nomadapi.StatusCode(err) == http.StatusForbidden {
			return fmt.Errorf("%slist-jobs in namespace %q, so work could wait unseen", lacks, nomadapi.PatternOf(namespace))
		}
		return err
	})
	switch {
	case err != nil && strings.HasPrefix(err.Error(), lacks):
		c.deny(err.Error()+"; grant it in every namespace block of the token's policies", false)
	case err != nil:
		c.notChecked("whether the Nomad token sees every allocation: %v", err)
	case !proved:
		c.notChecked("whether a policy denies the Nomad token some namespace outright, since Nomad does not show its policies")
	}
}

func (c *tokenCheck) checkDrain(ctx context.Context, dryRun bool) {
	_, err := c.client.Nodes().UpdateDrainOpts(noNode, &api.DrainOptions{}, new(api.WriteOptions).WithContext(ctx))
	if err == nil || !strings.Contains(err.Error(), "node not found") {
		c.judge(err, `node "write"`, "no node can be drained and no scale-in can finish", dryRun)
	} else if c.isIdentity() || c.aclsOff && c.token != "" {
		c.checkServers(ctx, dryRun)
	}
}

// failsDrains matches the releases that look a drain's token up among the ACL tokens,
// and fail if it is not one. They do so only for a node that exists.
var failsDrains = regexp.MustCompile(`^1\.([0-5]\.\d+|6\.\d|7\.[0-6])\b`)

func (c *tokenCheck) checkServers(ctx context.Context, dryRun bool) {
	var servers api.ServerMembers
	if _, err := c.client.Raw().Query("/v1/agent/members", &servers, new(api.QueryOptions).WithContext(ctx)); err != nil {
		c.notChecked("whether Nomad is 1.6.10, 1.7.7 or later, as it must be to drain with this token: %v", err)
		return
	}
	what, remedy := "a workload identity", "use an ACL token"
	if c.aclsOff {
		what, remedy = "a token while ACLs are off", "remove the token"
	}
	for _, server := range servers.Members {
		ours := server.Status == "alive" && server.Tags["region"] == cmp.Or(c.region, servers.ServerRegion)
		if build := server.Tags["build"]; ours && failsDrains.MatchString(build) {
			c.deny(fmt.Sprintf("Nomad %s fails every drain that comes with %s, so no scale-in can finish; %s, or upgrade to 1.6.10, 1.7.7 or later",
				build, what, remedy), dryRun)
		}
	}
}

// checkLedger does not try list, which Nomad grants with read and denies in silence.
func (c *tokenCheck) checkLedger(ctx context.Context, prunes bool) {
	const on = " on the variables at " + ledgerPaths
	// The client's own read takes a 403 for a missing variable.
	_, err := c.client.Raw().Query("/v1/var/"+ledgerProbe, new(api.Variable), new(api.QueryOptions).WithContext(ctx))
	if nomadapi.StatusCode(err) != http.StatusNotFound {
		c.judge(err, `"read"`+on, "the ledger cannot be read", false)
	}
	c.judge(c.tryWrite(ctx, "", ledgerProbe), `"write"`+on, "the ledger cannot be written", false)
	if prunes {
		_, err = c.client.Variables().CheckedDelete(ledgerProbe, noIndex, new(api.WriteOptions).WithContext(ctx))
		c.judge(err, `"destroy"`+on, "the records of removed policies are never cleared away", false)
	}
}

// tryWrite asks to replace a version that the variable cannot have.
func (c *tokenCheck) tryWrite(ctx context.Context, namespace, path string) error {
	variable := &api.Variable{Namespace: namespace, Path: path, ModifyIndex: noIndex, Items: api.VariableItems{"check": "never stored"}}
	_, _, err := c.client.Variables().CheckedUpdate(variable, (&api.WriteOptions{Namespace: namespace}).WithContext(ctx))
	return err
}

func (c *tokenCheck) judge(err error, permission, consequence string, dryRun bool) {
	switch _, conflict := errors.AsType[api.ErrCASConflict](err); {
	case err == nil, conflict:
	case nomadapi.StatusCode(err) == http.StatusForbidden:
		c.deny(lacks+permission+", so "+consequence, dryRun)
	default:
		c.notChecked("whether the Nomad token has %s: %v", permission, err)
	}
}

func (c *tokenCheck) deny(message string, dryRun bool) {
	if c.token == "" {
		message = "no Nomad token is set, and the anonymous one lacks " + strings.TrimPrefix(message, lacks)
	}
	c.findings = append(c.findings, excuseDryRun(provider.Finding{Fatal: true, Message: message}, dryRun))
}

func (c *tokenCheck) notChecked(format string, args ...any) {
	c.findings = append(c.findings, provider.Finding{Message: "not checked: " + fmt.Sprintf(format, args...)})
}
