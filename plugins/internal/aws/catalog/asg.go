package catalog

import (
	"regexp"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

const (
	keyASGName           = "aws_asg_name"
	keyScaleInProtection = "scale_in_protection"
	keyRetryAttempts     = "retry_attempts"
	keyLifecycleHook     = "lifecycle_hook"
	keyIgnoreEvents      = "ignore_asg_events"

	maxNameLength = 255
)

var hookNameForm = regexp.MustCompile(`^[\w/-]{1,255}$`)

// ASGDriver has no Connect; package asg adds it.
func ASGDriver(fallback DefaultRegion) provider.Driver {
	keys := []string{keyASGName, keyScaleInProtection, keyRetryAttempts, keyIgnoreEvents, keyLifecycleHook}
	d := driver("aws-asg", keys, func(pool provider.PoolConfig) (string, error) {
		cfg, err := ParseASG(pool.Settings, fallback)
		return cfg.ID, err
	})
	d.NoWaitKey = keyIgnoreEvents
	d.NoEffect = map[string]string{
		keyRetryAttempts: "it limits how long the built-in target waits for the group's activities, and this one does not wait; " +
			"the nearest key is launch_timeout",
	}
	return d
}

// ASG names an Auto Scaling group.
type ASG struct {
	ID, Region, Name string
	// KeepProtected exempts the instances that an operator has protected.
	KeepProtected bool
	// Hook is the termination lifecycle hook in which instances wait for a drain, if any.
	Hook string
}

// ParseASG reads a pool's keys.
func ParseASG(block *settings.Block, fallback DefaultRegion) (ASG, error) {
	cfg := ASG{Region: Region(block, fallback), Name: block.String(keyASGName), KeepProtected: block.Bool(keyScaleInProtection)}
	if cfg.Name == "" || len(cfg.Name) > maxNameLength {
		block.Reject(keyASGName, "the name of an Auto Scaling group")
	}
	if cfg.Hook = block.String(keyLifecycleHook); cfg.Hook != "" && !hookNameForm.MatchString(cfg.Hook) {
		block.Reject(keyLifecycleHook, "the name of a termination lifecycle hook: letters, digits and -_/")
	}
	block.Bool(keyIgnoreEvents)
	cfg.ID = poolID(block, cfg.Region, "asg", cfg.Name)
	if err := block.Err(); err != nil {
		return ASG{}, err
	}
	return cfg, nil
}
