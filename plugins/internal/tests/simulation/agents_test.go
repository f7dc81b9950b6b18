package simulation

import (
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
)

// agent is one autoscaler, through all of its restarts.
type agent struct {
	*virtual.Agent
	run    *run
	number int
	// policies has a *virtual.Running for each *group.
	policies sync.Map
	// calls counts those of the present minute.
	calls atomic.Int64
	// down lasts from a crash to the restart.
	down    period
	started moment
	// sees is how much more demand its metrics show than there is.
	sees atomic.Int64
}

func (a *agent) RoundTrip(request *http.Request) (*http.Response, error) {
	return a.run.network.carry(a, request)
}

// policy is nil until the agent has loaded it.
func (a *agent) policy(g *group) *virtual.Running {
	loaded, _ := a.policies.Load(g)
	running, _ := loaded.(*virtual.Running)
	return running
}

func (r *run) startAgent(block keys) *agent {
	a := &agent{run: r, number: len(r.agents) + 1}
	a.Agent = virtual.Start(r, a, r.seed+uint64(len(r.agents)), block)
	a.started.mark()
	if a.number == 1 {
		r.log = a.Log
	} else {
		a.Log = r.log
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.agents = append(r.agents, a)
	return a
}

func (r *run) runPolicies(a *agent) {
	for _, g := range r.groups {
		time.Sleep(r.seconds(0, 1))
		policy, check := g.policy, g.policy.Checks[0]
		policy.Checks = []virtual.Check{check}
		policy.Checks[0].Metric = func() float64 { return check.Metric() * (1 + float64(a.sees.Load())/float64(r.wanted())) }
		a.policies.Store(g, a.Run(policy))
	}
}

// secondAgent runs the same policies on the same ledger, to the end of the run.
// For a while the two disagree about the demand.
func (r *run) secondAgent() {
	block := maps.Clone(r.agents[0].Block())
	if r.stateDir == "" {
		delete(block, "state_dir") // It is on another host.
	}
	r.note("agent 2 starts")
	second := r.startAgent(block)
	second.sees.Store(2)
	r.endAfter(r.seconds(60, 120), func() { second.sees.Store(0) })
	r.runPolicies(second)
	r.pass(r.seconds(20, 40))
	if r.oneIn(2) {
		r.network.planCrash(&crash{countdown: r.between(20, 100), afterEffect: r.oneIn(2), downtime: r.seconds(1, 120)})
	}
}

func (r *run) crash() {
	c := &crash{countdown: r.between(1, 25), afterEffect: r.oneIn(2), downtime: r.seconds(1, pick(r, 3, 60))}
	if r.oneIn(4) {
		c.whileDown = r.loseLedger
	}
	r.network.planCrash(c)
}

func (r *run) restart(a *agent, c *crash) {
	defer together(r.callFaults.begin(), a.down.begin())()
	r.agentDied.mark()
	if r.messageDeleted.within(promptly) || r.messageDeleted.within(noticeTime) && r.nomadFaults.within(noticeTime) {
		r.queueReaderDied.mark()
	}
	a.Crash()
	// The main goroutine may be waiting for this one, and the checks go on meanwhile.
	for left := c.downtime; left > 0; left -= time.Second {
		time.Sleep(min(left, time.Second))
		r.checkRules()
	}
	if c.whileDown != nil {
		c.whileDown()
	}
	if r.ledgerInDoubt() {
		r.forgetGoals()
	}
	r.note("agent %d starts", a.number)
	a.started.mark()
	r.noteRestart()
	a.Restart()
}

// restartWith crashes an agent at its next call, and returns once it is back.
func (r *run) restartWith(whileDown func()) {
	r.network.cancelCrash()
	var back atomic.Bool
	r.network.planCrash(&crash{countdown: 1, downtime: r.seconds(20, 60), whileDown: func() {
		whileDown()
		back.Store(true)
	}})
	r.passUntil(3*time.Minute, back.Load)
	r.network.cancelCrash()
}

// demandFallsWhileDown leaves a stored goal that the cloud could now fill, and that nobody wants.
func (r *run) demandFallsWhileDown() {
	end := sync.OnceFunc(r.soldOut())
	r.want(r.mostDemand)
	r.pass(r.seconds(40, 60))
	r.restartWith(func() {
		r.want(r.machines().working())
		end()
	})
	end()
	r.pass(time.Minute)
}

func (r *run) reload() {
	r.note("the agent reloads")
	pick(r, r.agents...).Reload()
}
