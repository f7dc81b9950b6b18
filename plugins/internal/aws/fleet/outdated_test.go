package fleet

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/outdated"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

const (
	keyVersion = "launch_template_version"
	opVersions = "DescribeLaunchTemplateVersions"
)

func (f *fixture) resolved() provider.Observation {
	return awstest.Observe(f.t, f.pool, provider.Query{Fresh: true, Outdated: true})
}

func (f *fixture) launchOne() {
	_, refused := f.launch(provider.Request{Token: uuid.NewString(), Units: 1, Offerings: f.resolved().Offerings[:1]})
	assert.Empty(f.t, refused)
}

func (f *fixture) publish() {
	f.PublishVersion(awstest.Region, "workers", cloudtest.NodeConfig{Idle: true})
}

func TestAChangedRecipeNeedsNoFurtherCall(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		f.launchOne()
		f.world.ResetCalls()
		for want, line := range map[string]keys{
			"":                     {keyVersion: "1"},
			outdated.OtherVersion:  {keyVersion: "2"},
			outdated.OtherTemplate: {keyTemplateName: "", "launch_template_id": "lt-0fedcba9876543210"},
			outdated.OtherType:     {keyInstanceTypes: "c5.xlarge"},
			outdated.OtherZone:     {keySubnetIDs: "subnet-b"},
			outdated.OtherSubnet:   {keySubnetIDs: "subnet-a2,subnet-b"},
			outdated.OtherMarket:   {"capacity_type": "spot"},
		} {
			f.AddSubnet("subnet-a2", awstest.ZoneA)
			f.restart(line)
			assert.Equal(t, []string{want}, awstest.Outdated(f.observe()), line)
		}
		assert.Zero(t, f.world.Count(cloudtest.Match{Op: opVersions}))
	})
}

func TestANewInstanceIsNeverJudgedByAnOlderReading(t *testing.T) {
	for _, version := range []string{"$Latest", "$Default"} {
		for unreadable, want := range map[bool][]string{false: {outdated.OtherVersion, ""}, true: {"", ""}} {
			withEC2(t, func(t *testing.T, f *fixture) {
				f.useExampleRole()
				f.restart(keys{keyVersion: version})
				f.launchOne()
				time.Sleep(time.Minute)
				before := f.resolved().Revision
				f.publish()
				f.launchOne()
				if unreadable {
					f.world.Inject(cloudtest.Fault{Op: opVersions, Status: http.StatusServiceUnavailable})
				}
				seen := f.resolved()
				assert.Equal(t, want, awstest.Outdated(seen))
				assert.Equal(t, unreadable, seen.Revision == before)
			})
		}
	}
}

func TestARollbackOutdatesTheNewerVersion(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		f.launchOne()
		first := f.resolved().Revision
		f.publish()
		f.launchOne()
		f.resolved()
		f.SetDefaultVersion(awstest.Region, "workers", 1)
		time.Sleep(30 * time.Second)
		assert.Equal(t, []string{"", outdated.OtherVersion}, awstest.Outdated(f.resolved()))
		f.restart(nil)
		assert.Equal(t, first, f.resolved().Revision)
	})
}

func TestAVersionPastLatestIsOutdatedOnlyOnceEC2CannotBeLagging(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		f.restart(keys{keyVersion: "$Latest"})
		f.AddInstances(1, fakeaws.EC2Instance{Subnet: "subnet-a", Tags: keys{
			tagGroup: "batch", tagPool: "default", tagTemplateID: "lt-0123456789abcdef0", tagTemplateVersion: "2",
		}}, cloudtest.NodeConfig{})
		assert.Equal(t, []string{""}, awstest.Outdated(f.resolved()))
		time.Sleep(5 * time.Minute)
		assert.Equal(t, []string{outdated.OtherVersion}, awstest.Outdated(f.resolved()))
	})
}

func TestAMaintainFleetFollowsItsTemplate(t *testing.T) {
	for version, unresolved := range map[string]string{"": outdated.OtherVersion, "$Latest": ""} {
		withEC2(t, func(t *testing.T, f *fixture) {
			fleet := f.maintain(fakeaws.FleetConfig{Target: 1, TemplateVersion: version, Rebalance: version == ""})
			before := f.resolved()
			assert.Equal(t, version == "", before.ReplacesInterrupted)
			assert.WithinDuration(t, time.Now().Add(-24*time.Hour), before.Members[0].Created, time.Second)
			fleet.PublishVersion(cloudtest.NodeConfig{})
			assert.Equal(t, []string{unresolved}, awstest.Outdated(f.observe()))
			f.growTo(2)
			time.Sleep(time.Minute)
			assert.ElementsMatch(t, []string{outdated.OtherVersion, ""}, awstest.Outdated(f.resolved()))
			assert.NotEqual(t, before.Revision, f.resolved().Revision)
			assert.Equal(t, []string{""}, awstest.Outdated(before))
		})
	}
}

func TestAnImageParameterIsResolvedIfTheRoleMay(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		f.maintain(fakeaws.FleetConfig{Target: 1, ImageParameter: "/nomad/client-image"})
		before := f.resolved()
		assert.Equal(t, []string{""}, awstest.Outdated(before))
		f.PublishImage("/nomad/client-image")
		time.Sleep(30 * time.Second)
		assert.Equal(t, []string{outdated.OtherImage}, awstest.Outdated(f.resolved()))
		assert.NotEqual(t, before.Revision, f.resolved().Revision)

		f.Deny("ssm:GetParameters")
		time.Sleep(30 * time.Second)
		assert.Equal(t, []string{""}, awstest.Outdated(f.resolved()))
		assert.Contains(t, strings.Join(f.resolved().Warnings, "\n"), "ssm:GetParameters")
	})
}
