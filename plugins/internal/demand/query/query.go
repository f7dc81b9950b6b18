// Package query reads the queries of the nomad-demand APM.
package query

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

// Driver is the agent's name for the APM.
const Driver = "nomad-demand"

// The metrics.
const (
	NodesNeeded   = "nodes_needed"
	CPUPercent    = "allocated_cpu_percent"
	MemoryPercent = "allocated_memory_percent"
)

const (
	keyGroup      = "group"
	keyNodeClass  = "node_class"
	keyDatacenter = "datacenter"
	keyNodePool   = "node_pool"
	keyCPU        = "cpu"
	keyMemory     = "memory"
	keyDisk       = "disk"
	keyMetric     = "metric"
	keyHeadroom   = "headroom"
	keyIdleDelay  = "idle_delay"
	keyPriority   = "priority"

	metaPrefix   = "meta."
	attrPrefix   = "attr."
	devicePrefix = "device."

	defaultIdleDelay = 5 * time.Minute
)

var keys = []string{
	keyGroup, keyNodeClass, keyDatacenter, keyNodePool, keyCPU, keyMemory, keyDisk, keyMetric, keyHeadroom, keyIdleDelay, keyPriority,
}

// Keys gives those of a query, with NAME for any name.
func Keys() []string {
	return append([]string{metaPrefix + "NAME", attrPrefix + "NAME", devicePrefix + "NAME"}, keys...)
}

// Query is one check's question.
type Query struct {
	// Text is the query as it was written.
	Text string
	// Group is a target's capacity_group, or empty.
	Group    string
	Selector Selector
	Size     Size
	Metric   string

	Headroom  Headroom
	IdleDelay time.Duration
	Priority  int
}

// Selector picks nodes, and describes a new one. What is empty matches all.
type Selector struct {
	NodeClass, Datacenter, NodePool string
	Meta, Attributes                map[string]string
}

// Size is a new node's, until one has been seen. Zero is unknown.
type Size struct {
	// CPU is in MHz, and Memory and Disk are in MiB.
	CPU, Memory, Disk int
	// Devices are counts by a name such as "nvidia/gpu".
	Devices map[string]int
}

// Headroom is how many nodes to keep empty.
type Headroom struct {
	Nodes int
	// Percent is of the nodes that hold work or are about to.
	Percent float64
}

// Parse reads a query. Each error is a *settings.Error, joined as by errors.Join.
func Parse(text string) (Query, []settings.Warning, error) {
	pairs, err := split(text)
	if err != nil {
		return Query{}, nil, err
	}
	b := settings.New(pairs)
	q := Query{
		Text: text, Group: b.String(keyGroup),
		Selector: Selector{
			NodeClass: b.String(keyNodeClass), Datacenter: b.String(keyDatacenter), NodePool: b.String(keyNodePool),
			Meta: withPrefix(pairs, metaPrefix), Attributes: withPrefix(pairs, attrPrefix),
		},
		Size: Size{
			CPU: amount(b, keyCPU, megahertz), Memory: amount(b, keyMemory, mebibytes), Disk: amount(b, keyDisk, mebibytes),
			Devices: devices(b, pairs),
		},
		Metric:   b.Keyword(keyMetric, NodesNeeded, NodesNeeded, CPUPercent, MemoryPercent),
		Headroom: headroom(b), IdleDelay: b.Duration(keyIdleDelay, defaultIdleDelay, 0), Priority: b.Int(keyPriority, 1),
	}

	plain := maps.Clone(pairs)
	maps.DeleteFunc(plain, func(key, _ string) bool { return prefixOf(key) != "" })
	warnings := settings.Unknown(plain, append([]string{metaPrefix + "NAME", attrPrefix + "NAME", devicePrefix + "NAME"}, keys...))
	for _, key := range []string{keyHeadroom, keyIdleDelay, keyPriority} {
		if q.Metric != NodesNeeded && b.Overrides(key) {
			warnings = append(warnings, settings.Warning{Key: key, Message: fmt.Sprintf("%q has no effect on %s", key, q.Metric)})
		}
	}
	if q.Subject() == "" {
		expected := "a capacity_group, or else one of node_class, datacenter, node_pool, meta.NAME and attr.NAME"
		if len(warnings) > 0 {
			expected += " (" + warnings[0].Message + ")"
		}
		err = &settings.Error{Key: keyGroup, Expected: expected}
	}
	return q, warnings, errors.Join(err, b.Err())
}

// CountsNodes reports whether a check's query is one of ours for nodes_needed.
// Its source cannot say, since an apm block may have any name.
func CountsNodes(text string) bool {
	q, _, err := Parse(text)
	return err == nil && q.Metric == NodesNeeded
}

// Subject names the nodes that the query is about: its group, or else its selector.
func (q Query) Subject() string {
	if q.Group != "" {
		return q.Group
	}
	s := q.Selector
	var parts []string
	for key, value := range map[string]string{keyNodeClass: s.NodeClass, keyDatacenter: s.Datacenter, keyNodePool: s.NodePool} {
		if value != "" {
			parts = append(parts, key+"="+value)
		}
	}
	for prefix, values := range map[string]map[string]string{metaPrefix: s.Meta, attrPrefix: s.Attributes} {
		for key, value := range values {
			parts = append(parts, prefix+key+"="+value)
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}
