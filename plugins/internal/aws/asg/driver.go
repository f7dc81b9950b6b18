// Package asg is the aws-asg driver. A pool is an Auto Scaling group.
//
// A group whose instances exceed its desired capacity terminates some of its
// own choice, undrained. Much of this package is about never causing that.
package asg

import (
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// Driver scales Auto Scaling groups.
var Driver = aws.WithConnect(catalog.ASGDriver(aws.DefaultRegion), func(session *aws.Session) provider.Cloud {
	return cloud{session}
})

type config struct {
	id, region, name string
	// keepProtected exempts the instances that an operator has protected.
	keepProtected bool
}

type cloud struct {
	session *aws.Session
}

func (c cloud) Pool(poolConfig provider.PoolConfig) (provider.Pool, error) {
	cfg, err := catalog.ParseASG(poolConfig.Settings, aws.DefaultRegion)
	if err != nil {
		return nil, err
	}
	return &pool{
		config:     config{id: cfg.ID, region: cfg.Region, name: cfg.Name, keepProtected: cfg.KeepProtected},
		client:     autoscaling.NewFromConfig(c.session.Config(cfg.Region)),
		terminated: map[string]time.Time{},
	}, nil
}

func retryRead(o *autoscaling.Options) { o.Retryer = aws.ReadRetryer }
