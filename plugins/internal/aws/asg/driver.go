// Package asg is the aws-asg driver. A pool is an Auto Scaling group.
//
// A group whose instances exceed its desired capacity terminates some of its
// own choice, undrained. Much of this package is about never causing that.
package asg

import (
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/notices"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/outdated"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// Driver scales Auto Scaling groups.
var Driver = aws.WithConnect(catalog.ASGDriver(aws.DefaultRegion), func(session *aws.Session) provider.Cloud {
	return cloud{notices.Open(session), session}
})

type config struct {
	id, region, name string
	// keepProtected exempts the instances that an operator has protected.
	keepProtected bool
}

type cloud struct {
	*notices.Queue
	session *aws.Session
}

func (c cloud) Pool(poolConfig provider.PoolConfig) (provider.Pool, error) {
	cfg, err := catalog.ParseASG(poolConfig.Settings, aws.DefaultRegion)
	if err != nil {
		return nil, err
	}
	// Method values keep the EC2 client out of the pool's type, and so its other
	// actions out of the binary.
	compute := ec2.NewFromConfig(c.session.Config(cfg.Region))
	p := &pool{
		config:     config{id: cfg.ID, region: cfg.Region, name: cfg.Name, keepProtected: cfg.KeepProtected},
		client:     autoscaling.NewFromConfig(c.session.Config(cfg.Region)),
		terminated: map[string]time.Time{},
		judge:      outdated.Judge{Describe: compute.DescribeLaunchTemplateVersions},
		details:    details{describe: compute.DescribeInstances},

		describeTypes: compute.DescribeInstanceTypes,
	}
	p.launchHooks.hooks = &hooks{client: p.client, group: cfg.Name}
	if cfg.Hook == "" {
		return p, nil
	}
	p.postponer = newPostponer(p.client, p.launchHooks.hooks, cfg.Name, cfg.Hook)
	return hookedPool{p, p.postponer}, nil
}

func retryRead(o *autoscaling.Options) { o.Retryer = aws.ReadRetryer }
