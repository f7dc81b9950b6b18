package provider_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/plugins"
	agenttarget "github.com/hashicorp/nomad-autoscaler/plugins/target"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/target"
)

// This file uses all that the first release offered to a provider, with the
// types that it had then. If it stops compiling, so do other people's
// providers: change the API back, and leave the file alone.

func TestAProviderOfTheFirstReleaseIsStillATarget(t *testing.T) {
	serve := plugins.PluginFactory(func(log hclog.Logger) any { return target.New(firstDriver, log) })

	plugin, ok := serve(hclog.NewNullLogger()).(agenttarget.Target)
	require.True(t, ok)
	info, err := plugin.PluginInfo()
	require.NoError(t, err)
	require.Equal(t, "first", info.Name)
}

// is compiles only if the value has exactly the type T.
func is[T any](*T) {}

var firstDriver = provider.Driver{
	Name:      "first",
	AgentKeys: []string{"token"},
	PoolKeys:  []string{"name"},
	Explain: func(code, message string) refusal.Explanation {
		return refusal.Explanation{Class: refusal.Unknown, Scope: code + message}
	},
	Identify: func(attributes map[string]string) provider.Identity {
		return provider.Identity{MachineID: attributes["id"], MemberID: attributes["name"]}
	},
	PoolID: func(config provider.PoolConfig) (string, error) {
		return config.Group + config.Name, readKeys(config.Settings)
	},
	Connect: func(env provider.Env) (provider.Cloud, error) {
		is[func(http.RoundTripper) http.RoundTripper](&env.Wrap)
		return firstCloud{}, readKeys(env.Settings)
	},
}

func readKeys(b *settings.Block) error {
	is[func(...map[string]string) *settings.Block](new(settings.New))
	is[func(string) string](new(b.String))
	is[func(string) []string](new(b.List))
	is[func(string) bool](new(b.Bool))
	is[func(string) bool](new(b.Overrides))
	is[func(string, int) int](new(b.Int))
	is[func(string, time.Duration, time.Duration) time.Duration](new(b.Duration))
	is[func(string, string, ...string) string](new(b.Keyword))
	is[func(string, string)](new(b.Reject))
	return errors.Join(b.Err(), &settings.Error{Key: "name", Value: "?", Expected: "a name", Within: "pool_a"})
}

type firstCloud struct{}

func (firstCloud) Pool(provider.PoolConfig) (provider.Pool, error) { return firstPool{}, nil }

type firstPool struct{}

func (firstPool) Observe(_ context.Context, query provider.Query) (provider.Observation, error) {
	is[bool](&query.Fresh)
	is[time.Time](&query.Since)
	var members []provider.Member
	for _, state := range []provider.State{
		provider.Requested, provider.Refused, provider.Starting, provider.Running, provider.Stopped, provider.Leaving, provider.Gone,
	} {
		members = append(members, provider.Member{
			ID: "a", MachineID: "1", State: state, Weight: 1, Offering: firstOffering, Refusals: firstRefusals(), Park: true, Keep: true,
		})
	}
	return provider.Observation{
		Sized: true, Size: len(members), Min: 0, Max: new(10), Budget: new(5),
		Members: members, Offerings: []refusal.Offering{firstOffering}, Revision: "1",
		Refusals: firstRefusals(), Rejected: firstRefusals(),
		CanLower: true, LowerFirst: true, SelfTrims: true, Rebalances: []string{"a"}, ZonedRequests: true,
		Busy: true, NoGrowth: "why", NoRemoval: "why", Untidy: true, Tidied: true, Warnings: []string{"risky"},
	}, nil
}

func (firstPool) Request(_ context.Context, request provider.Request) ([]provider.Member, error) {
	is[string](&request.Token)
	is[int](&request.Units)
	is[int](&request.Size)
	is[[]refusal.Offering](&request.Offerings)
	return nil, firstRefusals()
}

func (p firstPool) Withdraw(ctx context.Context, removal provider.Removal) error {
	return p.Terminate(ctx, removal)
}

func (firstPool) Terminate(_ context.Context, removal provider.Removal) error {
	is[string](&removal.Token)
	is[int](&removal.Size)
	is[[]provider.Member](&removal.Members)
	return nil
}

// The optional methods are on a type of their own, so that neither can become
// part of Pool unnoticed.
type firstExtras struct{}

var (
	_ provider.Tidier  = firstExtras{}
	_ provider.Checker = firstExtras{}
)

func (firstExtras) Tidy(context.Context) error { return nil }

func (firstExtras) Check(context.Context) []provider.Finding {
	return []provider.Finding{{Fatal: true, Message: "why"}}
}

var firstOffering = refusal.Offering{
	Pool: "a", Account: "first:acme", Region: "r", Zone: "z", Subnet: "s",
	MachineType: "large", Market: refusal.OnDemand, VCPUs: 2, Quotas: []string{"cpus"},
}

func firstRefusals() (list refusal.List) {
	scope := refusal.Scope{
		Pool: "a", Account: "first:acme", Region: "r", Zone: "z", Subnet: "s", MachineType: "large", Market: refusal.Spot, Quota: "cpus",
	}
	for _, class := range []refusal.Class{
		refusal.Throttle, refusal.Capacity, refusal.Quota, refusal.Config,
		refusal.Permission, refusal.Transient, refusal.Noise, refusal.Unknown,
	} {
		list = append(list, refusal.Refusal{
			Class: class, Scope: scope, Code: "Code", Message: "why", Zone: "z", VCPUs: 2, RetryAfter: time.Second,
		})
	}
	is[refusal.Market](&scope.Market)
	is[func(refusal.Offering) bool](new(scope.Covers))
	is[func() string](new(scope.String))
	is[func() string](new(list[0].String))
	is[func() bool](new(list[0].Class.NeedsOperator))
	is[func(refusal.Class) bool](new(list.Has))
	is[func() refusal.List](new(list.Digest))
	is[func(error) refusal.List](new(refusal.From))
	return list
}
