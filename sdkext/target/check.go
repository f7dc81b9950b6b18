package target

import (
	"errors"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/telemetry"
)

// CheckAgent checks an agent's plugin block, without the network. The error
// joins one *settings.Error for each bad value.
func CheckAgent(driver provider.Driver, block map[string]string) ([]settings.Warning, error) {
	b := settings.New(block)
	parseGroupKeys(b)
	_, err := ledger.Open(block, hclog.NewNullLogger(), nil)
	return append(agentBlockWarnings(driver, block), telemetry.Check(block)...), errors.Join(b.Err(), err)
}

// Group is what a target block amounts to.
type Group struct {
	Name  string
	Pools []Pool
}

// Pool is one pool of a Group.
type Pool struct {
	ID     string
	Config provider.PoolConfig
}

// CheckPolicy checks a target block as CheckAgent does an agent's. Beside an
// error the group holds what could be made out.
func CheckPolicy(driver provider.Driver, agent, block map[string]string) (Group, []settings.Warning, error) {
	parsed, err := parsePolicy(driver, agent, block)
	group := Group{Name: parsed.plan.Name}
	for _, pool := range parsed.plan.Pools {
		group.Pools = append(group.Pools, Pool{ID: pool.ID, Config: parsed.pools[pool.Name]})
	}
	return group, parsed.warnings, err
}
