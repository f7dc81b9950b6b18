package mig

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// modeInterval is how often an attached autoscaler's mode is read.
const modeInterval = time.Minute

// autoscaler is what was last learned of Google's own autoscaler on the group.
type autoscaler struct {
	name   string
	readAt time.Time
	// mode is empty if we may not read it.
	mode string
}

func (a autoscaler) mayAct() bool { return a.name != "" && a.mode != "OFF" }

// heedAutoscaler stops the growth of a zonal group whose autoscaler may be on.
// Google refuses such a resize of a regional group. A zonal one may accept it,
// and then shrink back by deleting VMs that have taken work meanwhile.
func (p *pool) heedAutoscaler(ctx context.Context, url string, seen *provider.Observation) error {
	if err := p.readAutoscaler(ctx, url); err != nil || !p.autoscaler.mayAct() {
		return err
	}
	seen.Warnings = append(seen.Warnings, fmt.Sprintf(
		"the GCE autoscaler %s is attached; unless its mode is OFF it refuses or undoes our changes, and removes VMs undrained", p.autoscaler.name))
	switch mode := p.autoscaler.mode; {
	case !p.zonal(), oneOf(mode, "ONLY_SCALE_OUT", "ONLY_UP"):
	case mode == "":
		seen.NoGrowth = "not growing, since the GCE autoscaler's mode cannot be read: grant compute.autoscalers.get, or detach it"
	default:
		seen.NoGrowth = "not growing, since the GCE autoscaler would undo it: set its mode to OFF"
	}
	return nil
}

func (p *pool) readAutoscaler(ctx context.Context, url string) error {
	if url == "" {
		p.autoscaler = autoscaler{}
		return nil
	}
	name := path.Base(url)
	if p.autoscaler.name == name && time.Since(p.autoscaler.readAt) <= modeInterval {
		return nil
	}
	attached, err := p.getAutoscaler(ctx, name)
	switch {
	case err == nil:
		policy := cmp.Or(attached.AutoscalingPolicy, &compute.AutoscalingPolicy{})
		p.autoscaler = autoscaler{name, time.Now(), cmp.Or(policy.Mode, "ON")}
	case refusal.From(p.refused(err))[0].Class.NeedsOperator():
		p.autoscaler = autoscaler{name: name, readAt: time.Now()}
	case p.autoscaler.name != name:
		return err
	}
	// After a passing fault, the last reading stands.
	return nil
}
