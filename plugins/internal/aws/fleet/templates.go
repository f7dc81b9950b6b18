package fleet

import (
	"context"
	"slices"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/outdated"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const (
	// versionInterval is how often a pool on hold looks for a new version.
	versionInterval = 15 * time.Second
	// placementInterval is how long it is trusted whether a template names a
	// placement group.
	placementInterval = 5 * time.Minute
)

func (r *region) template(ctx context.Context, ref outdated.Template) ([]types.LaunchTemplateVersion, error) {
	input := &ec2.DescribeLaunchTemplateVersionsInput{Versions: []string{ref.Version}, LaunchTemplateName: &ref.Name}
	if ref.ID != "" {
		input.LaunchTemplateId, input.LaunchTemplateName = &ref.ID, nil
	}
	reply, err := aws.Classified(r.ec2.DescribeLaunchTemplateVersions(ctx, input, retryRead))
	if err != nil {
		return nil, err
	}
	return reply.LaunchTemplateVersions, nil
}

func noSuchTemplate(err error) bool {
	return err != nil && strings.HasPrefix(aws.Refusals(err)[0].Code, "InvalidLaunchTemplate")
}

// templates reads a pool's launch templates, and only after a refusal or to find
// outdated instances. A role that may not read them still scales.
type templates struct {
	region *region
	judge  outdated.Judge

	readAt time.Time
	denied bool
	// versions is nil before the first reading, and has 0 for one that is missing.
	versions []int64
	placed   bool
	// revision is empty until the versions have been seen to change, so that the
	// first reading is not taken for a cure.
	revision string
}

func newTemplates(r *region) templates {
	return templates{region: r, judge: outdated.Judge{Describe: r.ec2.DescribeLaunchTemplateVersions}}
}

// currentRevision changes when $Latest or $Default moves while the pool is held.
func (t *templates) currentRevision(ctx context.Context, refs []outdated.Template, held bool) string {
	if held && slices.ContainsFunc(refs, func(ref outdated.Template) bool { return strings.HasPrefix(ref.Version, "$") }) {
		t.read(ctx, refs, versionInterval)
	}
	return t.revision
}

// narrow keeps stock-outs to the pool if it launches into a placement group.
func (t *templates) narrow(ctx context.Context, refs []outdated.Template, refused refusal.List, offerings []refusal.Offering) refusal.List {
	if !slices.ContainsFunc(refused, catalog.SharesStockOut) {
		return refused
	}
	if t.read(ctx, refs, placementInterval); t.placed {
		return catalog.InPlacementGroup(refused, offerings)
	}
	return refused
}

// read keeps the last answer if a call fails.
func (t *templates) read(ctx context.Context, refs []outdated.Template, maxAge time.Duration) {
	if age := time.Since(t.readAt); age < maxAge || t.denied && age < deniedRetry {
		return
	}
	t.readAt = time.Now()
	versions, placed := make([]int64, len(refs)), false
	for i, ref := range refs {
		found, err := t.region.template(ctx, ref)
		if t.denied = aws.Denial(err) != nil; err != nil && !noSuchTemplate(err) {
			return
		}
		for _, version := range found {
			versions[i] = awssdk.ToInt64(version.VersionNumber)
			if data := version.LaunchTemplateData; data != nil && data.Placement != nil {
				placed = placed || awssdk.ToString(data.Placement.GroupName)+awssdk.ToString(data.Placement.GroupId) != ""
			}
		}
	}
	if t.versions != nil && !slices.Equal(versions, t.versions) {
		t.revision = aws.Revision(versions)
	}
	t.versions, t.placed = versions, placed
}
