package agentfiles

import (
	"cmp"
	"time"
)

// The agent's own defaults.
const (
	defaultCooldown = 5 * time.Minute
	defaultInterval = 10 * time.Second
)

// Duration is a length of time, and the key that gives it.
type Duration struct {
	Position
	// Key is empty if nothing gives it.
	Key   string
	Value time.Duration
	// Templated is set if the value is not known.
	Templated bool
}

// Timing is how often a policy may act. What is unset or zero falls to a default.
type Timing struct{ Interval, Cooldown, CooldownOnScaleUp Duration }

func (b Block) duration(key string) Duration {
	text, _ := b.text(key)
	value, _ := time.ParseDuration(text) // A bad one is reported elsewhere.
	if value == 0 && !IsTemplated(text) {
		return Duration{}
	}
	return Duration{Position: b.Locate(key), Key: key, Value: value, Templated: IsTemplated(text)}
}

// TimingOf gives a policy's timing under this agent.
func (a *Agent) TimingOf(p *Policy) Timing {
	cooldown := cmp.Or(p.timing.Cooldown, a.defaults.Cooldown, Duration{Value: defaultCooldown})
	return Timing{
		Interval: cmp.Or(p.timing.Interval, a.defaults.Interval, Duration{Value: defaultInterval}),
		Cooldown: cooldown, CooldownOnScaleUp: cmp.Or(p.timing.CooldownOnScaleUp, cooldown),
	}
}
