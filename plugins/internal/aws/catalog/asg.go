package catalog

import (
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

const (
	keyASGName           = "aws_asg_name"
	keyScaleInProtection = "scale_in_protection"
	keyIgnoreEvents      = "ignore_asg_events"
	// keyRetryAttempts tunes a wait in the stock target that this one does not have.
	keyRetryAttempts = "retry_attempts"

	maxNameLength = 255
)

// ASGDriver has no Connect; package asg adds it.
func ASGDriver(fallback DefaultRegion) provider.Driver {
	keys := []string{keyASGName, keyScaleInProtection, keyRetryAttempts, keyIgnoreEvents}
	d := driver("aws-asg", keys, func(pool provider.PoolConfig) (string, error) {
		cfg, err := ParseASG(pool.Settings, fallback)
		return cfg.ID, err
	})
	d.NoWaitKey = keyIgnoreEvents
	return d
}

// ASG names an Auto Scaling group.
type ASG struct {
	ID, Region, Name string
	// KeepProtected exempts the instances that an operator has protected.
	KeepProtected bool
}

// ParseASG reads a pool's keys.
func ParseASG(block *settings.Block, fallback DefaultRegion) (ASG, error) {
	cfg := ASG{Region: Region(block, fallback), Name: block.String(keyASGName), KeepProtected: block.Bool(keyScaleInProtection)}
	if cfg.Name == "" || len(cfg.Name) > maxNameLength {
		block.Reject(keyASGName, "the name of an Auto Scaling group")
	}
	block.Int(keyRetryAttempts, 0)
	block.Bool(keyIgnoreEvents)
	cfg.ID = poolID(block, cfg.Region, "asg", cfg.Name)
	if err := block.Err(); err != nil {
		return ASG{}, err
	}
	return cfg, nil
}
