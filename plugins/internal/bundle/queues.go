package bundle

import (
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/agentfiles"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/validate"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

// checkQueues finds plugins that would take each other's notices: a reader deletes
// every message, whoever's machine it names.
func checkQueues(v *validate.Setup) {
	readers := map[string]*agentfiles.Plugin{}
	for _, p := range v.Agent.Plugins {
		queue := catalog.ParseQueue(settings.New(p.Values))
		if first := readers[queue.ID]; first == nil {
			readers[queue.ID] = p
		} else if queue.ID != "" {
			v.Add(agentfiles.Error, p.Locate(catalog.KeyQueue),
				"%s %q at %s has the same %s, and each would delete notices that the other needs; give each a queue of its own",
				first.Kind, first.Name, first.Position, catalog.KeyQueue)
		}
	}
}
