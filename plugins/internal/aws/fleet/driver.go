// Package fleet is the aws-ec2-fleet driver. A pool is either a recipe for
// instant fleets, whose instances we track by tag, or an existing maintain
// fleet, whose target capacity we set.
package fleet

import (
	"sync"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/notices"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// Driver scales with EC2 Fleet.
var Driver = aws.WithConnect(catalog.FleetDriver(aws.DefaultRegion), func(session *aws.Session) provider.Cloud {
	return &cloud{Queue: notices.Open(session), session: session, regions: map[string]*region{}}
})

// cloud is one account.
type cloud struct {
	*notices.Queue
	session *aws.Session

	mu      sync.Mutex
	regions map[string]*region
}

func (c *cloud) Pool(pool provider.PoolConfig) (provider.Pool, error) {
	cfg, err := catalog.ParseFleet(pool, aws.DefaultRegion)
	if err != nil {
		return nil, err
	}
	if cfg.FleetID != "" {
		return newMaintainPool(cfg, c.region(cfg.Region)), nil
	}
	return newInstantPool(cfg, c.region(cfg.Region)), nil
}

func (c *cloud) region(name string) *region {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.regions[name] == nil {
		c.regions[name] = newRegion(c.session, name)
	}
	return c.regions[name]
}
