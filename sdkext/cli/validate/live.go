package validate

import (
	"context"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/agentfiles"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/redact"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/target"
)

const (
	poolTimeout = 30 * time.Second
	// poolsAtOnce stays far below either cloud's limit on reads.
	poolsAtOnce = 4
)

// notChecked is how providers begin a finding that is no risk.
var notChecked = regexp.MustCompile(`^(not checked:|could not check) `)

func (v *Setup) checkLive(ctx context.Context) {
	type read struct {
		policy   *Policy
		pool     target.Pool
		findings []provider.Finding
	}
	var reads []*read
	var readers errgroup.Group
	readers.SetLimit(poolsAtOnce)
	clouds := map[string]provider.Cloud{}
	for _, p := range v.Policies {
		cloud := v.cloudFor(p, clouds)
		if cloud == nil {
			continue
		}
		for _, pool := range p.Group.Pools {
			r := &read{policy: p, pool: pool}
			reads = append(reads, r)
			readers.Go(func() error {
				r.findings = checkPool(ctx, cloud, pool, p.dryRun)
				return nil
			})
		}
	}
	_ = readers.Wait() // Failures are findings.
	for _, r := range reads {
		v.addLive(r.policy.locatePool(r.pool), r.pool.ID+": ", r.findings)
	}
	for name, cloud := range clouds {
		v.checkCloud(ctx, name, cloud)
	}
	v.checkNomad(ctx)
}

// checkCloud leaves out a plugin that has only dry runs, which use nothing but their pools.
func (v *Setup) checkCloud(ctx context.Context, plugin string, cloud provider.Cloud) {
	i := slices.IndexFunc(v.Policies, func(p *Policy) bool { return p.Plugin != nil && p.Plugin.Name == plugin && !p.dryRun })
	if checker, ok := cloud.(provider.CloudChecker); ok && i >= 0 {
		ctx, cancel := context.WithTimeout(ctx, poolTimeout)
		defer cancel()
		v.addLive(v.Policies[i].Plugin.Position, "", checker.CheckCloud(ctx))
	}
}

// cloudFor gives nil, and says why, if the policy's pools cannot be read.
func (v *Setup) cloudFor(p *Policy, clouds map[string]provider.Cloud) provider.Cloud {
	switch {
	case p.driver == nil:
		return nil
	case p.driver.Connect == nil:
		v.Add(unchecked, p.Target.Position, "the cloud: run \"%s validate -live\" for this policy", p.driver.Name)
		return nil
	case len(p.missing) > 0 || len(p.Group.Pools) == 0:
		v.Add(unchecked, p.Target.Position, "the cloud, until the pools' keys are complete")
		return nil
	case p.templated || agentfiles.IsTemplated(slices.Collect(maps.Values(p.Plugin.Values))...):
		v.Add(unchecked, p.Target.Position, "the cloud, since a template supplies some of the target's keys; validate the rendered files")
		return nil
	case p.Plugin.File == "":
		v.Add(unchecked, p.Target.Position, "the agent's credentials: without its file, those of this environment were used")
	}
	cloud, tried := clouds[p.Plugin.Name]
	if tried {
		return cloud
	}
	cloud, err := p.driver.Connect(provider.Env{
		Settings: settings.New(p.Plugin.Values),
		Wrap:     func(transport http.RoundTripper) http.RoundTripper { return transport },
	})
	if err != nil {
		keys := p.Plugin.Keys
		if p.Plugin.File == "" {
			keys = p.Target.Keys
		}
		v.AddErrors(keys, err)
		cloud = nil
	}
	clouds[p.Plugin.Name] = cloud
	return cloud
}

func checkPool(ctx context.Context, cloud provider.Cloud, pool target.Pool, dryRun bool) []provider.Finding {
	ctx, cancel := context.WithTimeout(ctx, poolTimeout)
	defer cancel()
	opened, err := cloud.Pool(pool.Config)
	if err != nil {
		return []provider.Finding{{Fatal: true, Message: err.Error()}}
	}
	findings := []provider.Finding{{Message: "not checked: the driver has no checks"}}
	if checker, ok := opened.(provider.Checker); ok {
		findings = checker.Check(ctx)
	}
	seen, err := opened.Observe(ctx, provider.Query{})
	if err != nil {
		if !slices.ContainsFunc(findings, func(f provider.Finding) bool { return f.Fatal }) {
			findings = append(findings, provider.Finding{Message: "not checked: permissions and machine types, until the pool can be read"})
		}
		return findings
	}
	if lister, ok := opened.(provider.TypeLister); ok {
		findings = append(findings, checkMachineTypes(ctx, lister)...)
	}
	checker, ok := opened.(provider.PermissionChecker)
	if !ok {
		return append(findings, provider.Finding{Message: "not checked: the permissions to write, which this driver cannot try"})
	}
	for _, f := range checker.CheckPermissions(ctx, seen) {
		findings = append(findings, excuseDryRun(f, dryRun))
	}
	return findings
}

// excuseDryRun lets a dry run pass with credentials that may only read.
func excuseDryRun(f provider.Finding, dryRun bool) provider.Finding {
	if f.Fatal && dryRun {
		return provider.Finding{Message: f.Message + " (a dry run does not need it)"}
	}
	return f
}

func (v *Setup) addLive(at agentfiles.Position, prefix string, findings []provider.Finding) {
	for _, f := range findings {
		severity, message := warning, new(redact.Secrets).Message(f.Message)
		if f.Fatal {
			severity = failure
		} else if notChecked.MatchString(message) {
			severity, message = unchecked, notChecked.ReplaceAllString(message, "")
		}
		v.Add(severity, at, "%s%s", prefix, message)
	}
}
