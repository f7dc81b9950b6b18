package target

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-logfmt/logfmt"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

const (
	poolPrefix  = "pool_"
	keyPriority = "priority"
	keyMin      = "min"
	keyMax      = "max"

	// implicitPool names the pool of a block that has no pool lines.
	implicitPool = "default"
	maxPools     = 100
)

var (
	poolLineKeys = []string{keyPriority, keyMin, keyMax}

	poolName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,63}$`)
	// padding is the space in "types = a, b", at which logfmt would end the value.
	padding = regexp.MustCompile(` ?([,=]) ?`)
	// separator is a comma between pairs, as in "priority=1, max=5".
	separator = regexp.MustCompile(`,(\w+=)`)
)

func (p *policy) parsePools(driver provider.Driver, agent map[string]string) error {
	p.pools = map[string]provider.PoolConfig{}
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(p.block)), func(key string) bool { return !strings.HasPrefix(key, poolPrefix) })
	switch {
	case len(keys) == 0:
		return p.addPool(driver, implicitPool, nil, agent)
	case len(keys) > maxPools:
		return &settings.Error{Key: keys[maxPools], Value: p.block[keys[maxPools]], Expected: fmt.Sprintf("at most %d pools in a group", maxPools)}
	}

	var errs []error
	for _, key := range keys {
		b := settings.New(p.block)
		name, line := strings.TrimPrefix(key, poolPrefix), parsePoolLine(b, key)
		if !poolName.MatchString(name) {
			b.Reject(key, "a pool name of 1 to 63 letters, digits, hyphens and underscores")
		}
		if err := b.Err(); err != nil {
			errs = append(errs, err)
			continue
		}
		for _, w := range ignoredKeys(driver, line, slices.Concat(poolLineKeys, driver.PoolKeys)) {
			w.Key, w.Message = key, key+": "+w.Message
			p.warnings = append(p.warnings, w)
		}
		for _, err := range settings.Split(p.addPool(driver, name, line, agent)) {
			if bad, ok := errors.AsType[*settings.Error](err); !ok {
				err = fmt.Errorf("%s: %w", key, err)
			} else if bad.Key != key {
				bad.Within = key
			}
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func parsePoolLine(b *settings.Block, key string) map[string]string {
	text := padding.ReplaceAllString(strings.Join(strings.Fields(b.String(key)), " "), "$1")
	text = separator.ReplaceAllString(text, " $1")
	line := map[string]string{}
	decoder := logfmt.NewDecoder(strings.NewReader(text))
	for decoder.ScanRecord() {
		for decoder.ScanKeyval() {
			name := strings.ToLower(string(decoder.Key()))
			if _, twice := line[name]; twice || len(decoder.Value()) == 0 {
				b.Reject(key, fmt.Sprintf("exactly one value for %.40q, as in key=value", name))
				return nil
			}
			line[name] = string(decoder.Value())
		}
	}
	if decoder.Err() != nil {
		b.Reject(key, "key=value pairs separated by spaces")
	}
	return line
}

func (p *policy) addPool(driver provider.Driver, name string, line, agent map[string]string) error {
	configure := func() provider.PoolConfig {
		return provider.PoolConfig{Group: p.plan.Name, Name: name, Settings: settings.New(line, p.block, agent)}
	}
	own := settings.New(line)
	pool := inventory.PoolConfig{Name: name, Priority: min(own.Int(keyPriority, 1), inventory.Unlimited-1), Max: own.Int(keyMax, inventory.Unlimited)}
	if pool.Min = own.Int(keyMin, 0); pool.Min > pool.Max {
		own.Reject(keyMin, fmt.Sprintf("at most the pool's max, which is %d", pool.Max))
	}
	id, err := driver.PoolID(configure())
	if err := errors.Join(own.Err(), err); err != nil {
		return err
	}
	for _, other := range p.plan.Pools {
		if other.ID == id {
			return &settings.Error{Key: poolPrefix + name, Value: id, Expected: "a pool other than that of " + poolPrefix + other.Name}
		}
	}

	config := configure()
	var values []string
	for _, key := range driver.PoolKeys {
		values = append(values, config.Settings.String(key))
	}
	pool.ID, pool.Fingerprint = id, digest(values)
	p.plan.Pools, p.pools[name] = append(p.plan.Pools, pool), config
	return nil
}
