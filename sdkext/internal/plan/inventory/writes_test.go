package inventory_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory/inventorytest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

func launch(g *inventorytest.Group, units int, err error) inventory.Report {
	p := g.Pools[0]
	l := &inventory.Launch{Pool: p, Request: provider.Request{Units: units, Size: p.Size.Units + units}}
	p.Writes.BeginLaunch(g.Now, l, l.Request.Size)
	_, report := p.Writes.EndLaunch(g.Now, l, nil, err)
	return report
}

func TestWhoseChangeASizeIs(t *testing.T) {
	for name, c := range map[string]struct {
		sizes             []int
		resized, outdated bool
	}{
		"ours":                  {sizes: []int{5}},
		"not yet shown":         {sizes: []int{2}},
		"a stale reply":         {sizes: []int{5, 2}, outdated: true},
		"someone else's":        {sizes: []int{9}, resized: true},
		"theirs, after our own": {sizes: []int{5, 4}, resized: true},
	} {
		g := inventorytest.New(inventorytest.Pool{Members: "joined joined"})
		launch(g, 3, nil)
		for _, size := range c.sizes {
			g.Seen["p"].Size = size
			g.Read(time.Second)
		}
		assert.Equal(t, c.resized, g.Reports[0].Resized, name)
		assert.Equal(t, c.outdated, g.Pools[0].Size.Outdated, name)
	}
}

func TestWhatTheAnswerToALaunchMeans(t *testing.T) {
	for name, c := range map[string]struct {
		err                      error
		coming, trying, failures int
	}{
		"accepted":   {coming: 3},
		"refused":    {err: refusal.List{{Class: refusal.Quota}}, failures: 1},
		"throttled":  {err: refusal.List{{Class: refusal.Throttle}}},
		"unanswered": {err: errors.New("timeout"), trying: 3},
	} {
		g := inventorytest.New(inventorytest.Pool{})
		report := launch(g, 3, c.err)
		assert.Equal(t, []int{c.coming, c.trying, c.failures}, []int{g.Tally().Coming, g.Tally().Trying, len(report.Failures)}, name)
	}
}

func TestALaunchThatNeverShowsIsAFailure(t *testing.T) {
	g := inventorytest.New(inventorytest.Pool{})
	launch(g, 3, nil)
	g.Read(inventory.WriteTimeout)
	assert.False(t, g.Pools[0].Writable(g.Now))
	g.Read(time.Second)
	assert.Equal(t, "NoEffect", g.Reports[0].Failures[0].Causes[0].Code)
	assert.Zero(t, g.Tally().Pursued())
}
