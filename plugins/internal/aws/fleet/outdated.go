package fleet

import (
	"context"
	"slices"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/outdated"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// EC2 sets these tags on whatever it launches from a template.
const (
	tagTemplateID      = "aws:ec2launchtemplate:id"
	tagTemplateVersion = "aws:ec2launchtemplate:version"
)

// origins gives what the instances that may still work were launched from. It
// leaves out those that a zone outage has us take on trust.
func (s *search) origins(instances []types.Instance) []outdated.Instance {
	var origins []outdated.Instance
	for _, instance := range instances {
		if m := member(instance, refusal.Offering{}); !departing(m) && !s.stale(instance) {
			origins = append(origins, outdated.Instance{
				ID: m.ID, TemplateID: tagOf(instance, tagTemplateID), Version: tagOf(instance, tagTemplateVersion),
				Image: awssdk.ToString(instance.ImageId), Offering: m.Offering,
			})
		}
	}
	return origins
}

// markOutdated also adds the templates to the Revision.
func (t *templates) markOutdated(ctx context.Context, seen *provider.Observation, query provider.Query, refs []outdated.Template, origins []outdated.Instance) {
	verdict := t.judge.Compare(ctx, outdated.Definition{Templates: refs, Offerings: seen.Offerings}, origins, query.Outdated)
	seen.Members = slices.Clone(seen.Members)
	for i, m := range seen.Members {
		seen.Members[i].Outdated = verdict.Outdated[m.ID]
	}
	seen.Warnings = append(seen.Warnings, verdict.Warnings...)
	if query.Outdated {
		// Unlike currentRevision, this is the same after a restart.
		seen.Revision += aws.Revision(refs, verdict.Revision)
	} else {
		seen.Revision += t.currentRevision(ctx, refs, query.Held)
	}
}
