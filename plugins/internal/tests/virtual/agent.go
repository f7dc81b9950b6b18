// Package virtual runs the plugins under a stand-in for the agent, in one
// process and against a cloudtest.World. Inside a testing/synctest bubble hours
// of scaling take a moment.
package virtual

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/asg"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/fleet"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/gce/mig"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/strategy"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/target"
)

var drivers = map[string]provider.Driver{mig.Driver.Name: mig.Driver, fleet.Driver.Name: fleet.Driver, asg.Driver.Name: asg.Driver}

// blocks holds made-up credentials, so that no SDK looks for real ones.
var blocks = map[string]map[string]string{
	mig.Driver.Name:   {"credentials": `{"type":"authorized_user","client_id":"id","client_secret":"secret","refresh_token":"token"}`},
	fleet.Driver.Name: awsBlock,
	asg.Driver.Name:   awsBlock,
}

var awsBlock = map[string]string{"aws_region": "us-east-1", "aws_access_key_id": "key", "aws_secret_access_key": "secret"}

// Agent stands for the agent and its plugin processes.
type Agent struct {
	// Log holds the lines of every process that the agent has been.
	Log *Log
	// TargetOptions apply to the targets that start from then on.
	TargetOptions []target.Option

	t     testing.TB
	world http.RoundTripper
	block map[string]string
	seed  uint64
	link  apmLink

	mu       sync.Mutex
	process  *process
	policies []*Running
}

// process is the plugins between a start and a crash.
type process struct {
	ctx      context.Context
	cancel   context.CancelFunc
	world    http.RoundTripper
	targets  map[string]*target.Plugin
	strategy *strategy.Plugin
	// apm is nil until a policy has a query.
	apm *demand.Plugin
}

// RoundTrip cuts a crashed process off, even from calls that take no context.
func (p *process) RoundTrip(r *http.Request) (*http.Response, error) {
	if p.ctx.Err() != nil {
		return nil, errors.New("the process is dead")
	}
	return p.world.RoundTrip(r)
}

// Start starts an agent with no policies. block is added to every plugin's
// block. Unless it names a state_dir, the agent has one of its own.
func Start(t testing.TB, world http.RoundTripper, seed uint64, block map[string]string) *Agent {
	a := &Agent{Log: &Log{}, t: t, world: world, seed: seed, block: map[string]string{"nomad_address": "http://127.0.0.1"}}
	maps.Copy(a.block, block)
	if a.block["state_dir"] == "" {
		a.block["state_dir"] = t.TempDir()
	}
	a.boot()
	t.Cleanup(func() {
		a.Crash()
		a.Log.dumpIfFailed(t)
		// Callers that were cut off wait for their deadlines, and a bubble must end empty.
		time.Sleep(time.Hour)
	})
	return a
}

// SecondOnSameLedger starts another agent, with no policies and its own log.
// With a file ledger it is on the same host, and with Nomad's on another.
func (a *Agent) SecondOnSameLedger() *Agent {
	block := a.Block()
	if block["ledger"] == "nomad" {
		delete(block, "state_dir")
	}
	return Start(a.t, a.world, a.seed+1, block)
}

// SecondOnOwnLedger starts another agent that shares only the cloud and Nomad.
func (a *Agent) SecondOnOwnLedger() *Agent {
	block := a.Block()
	delete(block, "ledger")
	delete(block, "state_dir")
	return Start(a.t, a.world, a.seed+1, block)
}

// Block gives what all plugin blocks share, which is enough to open the ledger.
func (a *Agent) Block() map[string]string { return maps.Clone(a.block) }

func (a *Agent) logger() hclog.Logger {
	log := hclog.NewInterceptLogger(&hclog.LoggerOptions{Level: hclog.Off})
	log.RegisterSink(a.Log)
	return log
}

func (a *Agent) boot() {
	p := &process{world: a.world, targets: map[string]*target.Plugin{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.strategy = strategy.New(a.logger(), func(http.RoundTripper) http.RoundTripper { return p })
	require.NoError(a.t, p.strategy.SetConfig(a.block))
	a.process = p
}

func (a *Agent) target(driver string) *target.Plugin {
	p := a.process
	if p.targets[driver] == nil {
		options := append([]target.Option{target.WithTransport(p), target.WithSeed(a.seed)}, a.TargetOptions...)
		p.targets[driver] = target.New(drivers[driver], a.logger(), options...)
		a.configure(driver)
	}
	return p.targets[driver]
}

func (a *Agent) configure(driver string) {
	block := maps.Clone(blocks[driver])
	maps.Copy(block, a.block)
	require.NoError(a.t, a.process.targets[driver].SetConfig(block))
}

// Reload does what SIGHUP does: it configures the plugins again, and leaves
// the policies as they are.
func (a *Agent) Reload() {
	a.mu.Lock()
	defer a.mu.Unlock()
	require.NoError(a.t, a.process.strategy.SetConfig(a.block))
	if a.process.apm != nil {
		require.NoError(a.t, a.process.apm.SetConfig(a.block))
	}
	for driver := range a.process.targets {
		a.configure(driver)
	}
}

// Cut ends the process's reach into the world at once. Unlike Crash it may be
// called from a Fault's Before, in the middle of one of the process's own calls.
func (a *Agent) Cut() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.process.cancel()
}

// Crash ends the process wherever it is.
func (a *Agent) Crash() {
	a.mu.Lock()
	a.process.cancel()
	targets, apm := maps.Clone(a.process.targets), a.process.apm
	a.mu.Unlock()
	if apm != nil {
		apm.Close()
	}
	for _, plugin := range targets {
		plugin.Close()
	}
}

// Restart crashes the process and starts another with the same policies.
func (a *Agent) Restart() {
	a.Crash()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.boot()
	for _, r := range a.policies {
		r.start()
	}
}

// Credentials gives the keys with which a driver reaches a World.
func Credentials(driver string) map[string]string { return maps.Clone(blocks[driver]) }
