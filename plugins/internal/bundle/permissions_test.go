package bundle

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/asg"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/fleet"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/gce/mig"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

const (
	liveAgent = `
nomad {
  address = %q
  token   = "the-token"
}
target "cloud" {
  driver = %q
  config = {
    ledger = "nomad"
    %s
  }
}`
	livePolicy = `
scaling "batch" {
  enabled = true
  min     = 1
  max     = 9
  policy {
    check "size" {
      query = "percentage-allocated_cpu"
      strategy "target-value" { target = 70 }
    }
    target "cloud" {
      capacity_group = "batch"
      node_class     = "batch"
      %s
    }
  }
}`
	policyFile = "policies/batch.hcl"
	awsKeys    = `aws_region = "us-east-1", aws_access_key_id = "AKIAFAKE", aws_secret_access_key = "hunter2"` + "\n"
)

// examplesDir is found before any test leaves the package's directory.
var examplesDir, _ = filepath.Abs("../../../examples")

// nomadAt serves the World's Nomad on loopback.
func nomadAt(t *testing.T, world *cloudtest.World) string {
	fakenomad.In(world)
	server := httptest.NewServer(world)
	t.Cleanup(server.Close)
	return server.URL
}

// live is one pool with machines at work, under the role that the examples give it.
type live struct {
	*fakeaws.AWS
	world  *cloudtest.World
	driver provider.Driver
	files  setup
	// state describes what only this kind of pool has.
	state func() any
}

func newLive(t *testing.T) *live {
	world := cloudtest.New(t, cloudtest.Config{})
	return &live{AWS: fakeaws.In(world), world: world, state: func() any { return nil }}
}

func (l *live) use(t *testing.T, driver provider.Driver, agentKeys, poolKeys string) *live {
	l.driver = answeredBy(l.world, driver)
	l.files = setup{agentFile: fmt.Sprintf(liveAgent, nomadAt(t, l.world), driver.Name, agentKeys), policyFile: fmt.Sprintf(livePolicy, poolKeys)}
	return l
}

func (l *live) exampleRoles(t *testing.T, names ...string) {
	for i, name := range names {
		names[i] = job(t, examplesDir+"/iam/"+name+".json")[jobFile]
	}
	l.AttachPolicy(names...)
}

// validate fails the test if anything is different afterwards.
func (l *live) validate(t *testing.T) []string {
	t.Helper()
	state := func() []any {
		return []any{l.Instances(), fakenomad.In(l.world).Nodes(), fakenomad.In(l.world).Variables(), l.state()}
	}
	before := state()
	lines := l.files.validate(t, l.driver)
	require.Equal(t, before, state())
	return lines
}

func (l *live) findings(t *testing.T, severity any) string {
	t.Helper()
	return strings.Join(slices.DeleteFunc(l.validate(t), func(line string) bool { return !strings.Contains(line, fmt.Sprintf(": %s: ", severity)) }), "\n")
}

func liveInstant(t *testing.T, instanceTypes string) *live {
	l := newLive(t)
	l.AddSubnet("subnet-0a", awstest.ZoneA)
	l.AddSubnet("subnet-0b", awstest.ZoneB)
	l.AddLaunchTemplate(fakeaws.LaunchTemplate{Region: awstest.Region, Name: "client", ID: "lt-0123456789abcdef0", InstanceProfile: "nomad-client", Subnet: "subnet-0a"})
	l.exampleRoles(t, "aws-ec2-fleet-instant")
	return l.use(t, fleet.Driver, awsKeys, fmt.Sprintf("launch_template_name = \"client\"\nsubnet_ids = \"subnet-0a,subnet-0b\"\ninstance_types = %q", instanceTypes))
}

func liveInstantAtWork(t *testing.T) *live {
	l := liveInstant(t, "m5.large,m6i.large")
	pool := awstest.Pool(t, fleet.Driver, l.world, map[string]string{
		"aws_region": awstest.Region, "launch_template_name": "client", "subnet_ids": "subnet-0a", "instance_types": "m5.large",
	})
	launched, err := pool.Request(t.Context(), provider.Request{Token: "first", Units: 2, Offerings: awstest.Observe(t, pool, provider.Query{}).Offerings})
	require.NoError(t, err)
	require.Len(t, launched, 2)
	return l
}

func liveMaintain(t *testing.T, overrides ...fakeaws.FleetOverride) *live {
	l := newLive(t)
	f := l.AddFleet(fakeaws.FleetConfig{ID: "fleet-73fbd2ce-aa30-494c-8788-1cee4a2b3c4d", Target: 2, NoTermination: true, Overrides: overrides})
	l.state = func() any { return f.Target() }
	l.exampleRoles(t, "aws-ec2-fleet-maintain")
	return l.use(t, fleet.Driver, awsKeys, fmt.Sprintf("fleet_id = %q", f.ID()))
}

// liveASG has protected instances, one that waits in the hook, and notices in its queue.
func liveASG(t *testing.T, types ...fakeaws.ASGType) *live {
	l := newLive(t)
	queue := l.AddQueue(awstest.Region, "nomad-interruptions")
	queue.Send("a notice")
	g := l.AddASG(fakeaws.ASGConfig{
		Name: "batch", Zones: []string{awstest.ZoneA}, Desired: 3, Types: types, Hook: fakeaws.ASGHook{Name: "drain"}, Tags: map[string]string{"team": "a"},
	})
	g.Protect(true, g.Instances()[1].ID)
	g.SetDesired(2)
	l.state = func() any { return []any{g.Desired(), g.Instances(), g.Tags(), queue.Len()} }
	l.exampleRoles(t, "aws-asg", "aws-asg-lifecycle-hook", "aws-interruption-queue")
	return l.use(t, asg.Driver, fmt.Sprintf("%sinterruption_queue = %q", awsKeys, queue.URL()), "aws_asg_name = \"batch\"\nlifecycle_hook = \"drain\"")
}

func liveMIG(t *testing.T, selections ...string) *live {
	l := newLive(t)
	g := fakegce.In(l.world).AddMIG(fakegce.MIGConfig{Project: "acme", Name: "batch", Zone: "europe-west1-b", Size: 2, Selections: selections})
	l.state = func() any { return []any{g.TargetSize(), g.Instances()} }
	return l.use(t, mig.Driver, serviceAccountKeys(t), "zone = \"europe-west1-b\"\nmig_name = \"batch\"")
}

func TestLiveNamesEachMissingAWSPermission(t *testing.T) {
	for name, test := range map[string]struct {
		*live
		actions string
	}{
		"instant":  {liveInstantAtWork(t), "ec2:CreateFleet ec2:RunInstances ec2:CreateTags iam:PassRole ec2:TerminateInstances"},
		"maintain": {liveMaintain(t, fakeaws.FleetOverride{Type: "m5.large", Zone: awstest.ZoneA}), "ec2:ModifyFleet ec2:TerminateInstances"},
		"asg": {liveASG(t), "autoscaling:UpdateAutoScalingGroup autoscaling:TerminateInstanceInAutoScalingGroup " +
			"autoscaling:RecordLifecycleActionHeartbeat autoscaling:CompleteLifecycleAction sqs:DeleteMessage"},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Empty(t, test.findings(t, failure)+test.findings(t, warning))
			if name != "asg" {
				assert.Empty(t, test.findings(t, unchecked))
			}
			for action := range strings.FieldsSeq(test.actions) {
				lift := test.Deny(action)
				for line := range strings.SplitSeq(test.findings(t, failure), "\n") {
					assert.Contains(t, line, "the role lacks "+action+", so ")
				}
				lift()
			}
			assert.Zero(t, test.world.Count(cloudtest.Match{Op: "ReceiveMessage"}))
		})
	}
}

func TestLiveOnlyWarnsOfWhatAnASGScalesWithout(t *testing.T) {
	l := liveASG(t)
	l.Deny("autoscaling:SetInstanceProtection")
	assert.Empty(t, l.findings(t, failure))
	assert.Contains(t, l.findings(t, warning), "the role lacks autoscaling:SetInstanceProtection")
}

func TestLiveSaysWhatItCannotTry(t *testing.T) {
	l := liveASG(t)
	assert.Regexp(t, `^.*sqs:ReceiveMessage.*\n.*autoscaling:CreateOrUpdateTags.*\n.*whether the zones offer.*$`, l.findings(t, unchecked))
	l.Deny("autoscaling:DeleteTags")
	assert.Contains(t, l.findings(t, warning), "lacks autoscaling:DeleteTags")
	l.world.Inject(cloudtest.Fault{Op: "TerminateInstanceInAutoScalingGroup", Status: http.StatusForbidden})
	l.world.Inject(cloudtest.Fault{Op: "SetInstanceProtection", Status: http.StatusServiceUnavailable})
	assert.Regexp(t, `(?s)SetInstanceProtection.*denied for a made-up instance`, l.findings(t, unchecked))
	assert.Empty(t, l.findings(t, failure))

	l = liveInstant(t, "m4.large,m5.large")
	l.SetOffered("m4.large", awstest.ZoneB, false)
	assert.Regexp(t, `^.*ec2:TerminateInstances, until the pool has an instance.*$`, l.findings(t, unchecked))
	assert.Empty(t, l.findings(t, failure))
}

func TestLiveFindsASubnetOrAQueueThatTheRoleCannotUse(t *testing.T) {
	instant, group := liveInstant(t, "m5.large"), liveASG(t)
	instant.AddSubnet("subnet-0c", awstest.ZoneB)
	instant.files.edit(t, policyFile, "subnet-0b", "subnet-0c")
	assert.Regexp(t, `^(.*nothing can be launched in subnet-0c.*\n?){2}$`, instant.findings(t, failure))

	group.AllowOnly("*")
	group.files.edit(t, agentFile, "nomad-interruptions", "absent")
	assert.Contains(t, group.findings(t, failure), "the queue does not exist")
}

func TestLiveTriesTheGCEPermission(t *testing.T) {
	l := liveMIG(t)
	assert.Empty(t, l.validate(t))
	fakegce.In(l.world).SetBehavior(fakegce.Behavior{ReadOnlyRole: true})
	assert.Contains(t, l.findings(t, failure), "lacks compute.instanceGroupManagers.update, so the group can neither grow")

	l.files.edit(t, policyFile, "node_class", "dry-run = true\nnode_class")
	assert.Empty(t, l.findings(t, failure))
	assert.Contains(t, l.findings(t, warning), "a dry run does not need it")

	l.world.Inject(cloudtest.Fault{Op: "testIamPermissions", Status: http.StatusForbidden, Code: "forbidden"})
	assert.Contains(t, l.findings(t, unchecked), "the permission compute.instanceGroupManagers.update")
}

func TestLiveComparesMachineTypes(t *testing.T) {
	weighted := func(name string, weight int) fakeaws.ASGType { return fakeaws.ASGType{Name: name, Weight: weight} }
	override := func(name string, weight float64) fakeaws.FleetOverride {
		return fakeaws.FleetOverride{Type: name, Zone: awstest.ZoneA, Weight: weight}
	}
	for _, test := range []struct {
		*live
		want string
	}{
		{liveInstant(t, "m5.large,m6g.large"), "m5.large is x86_64 and m6g.large is arm64"},
		{liveInstant(t, "m5.large,r5.large"), "m5.large (2 vCPUs, 8 GiB) and r5.large (2 vCPUs, 16 GiB) differ in size"},
		{liveMaintain(t, override("m5.large", 1), override("c5.xlarge", 1)), "m5.large (2 vCPUs, 8 GiB) and c5.xlarge (4 vCPUs, 8 GiB) differ in size"},
		{liveMaintain(t, override("m5.large", 1), override("m5.xlarge", 2)), ""},
		{liveASG(t, weighted("m5.large", 1), weighted("c5.xlarge", 2)), ""},
		{liveASG(t, weighted("m5.large", 1), weighted("m5.4xlarge", 2)), "the weights follow neither vCPUs nor memory"},
		{liveMIG(t, "n2-standard-4", "n2d-standard-4"), ""},
		{liveMIG(t, "n2-standard-4", "t2a-standard-4"), "n2-standard-4 is x86_64 and t2a-standard-4 is arm64"},
		{liveMIG(t, "n2-standard-4", "n2-standard-8"), "differ in size"},
	} {
		if lines := test.validate(t); test.want == "" {
			assert.NotRegexp(t, "warning|machine types", lines)
		} else {
			assert.Contains(t, test.findings(t, warning), test.want)
		}
	}
}

func TestLiveNamesWhatTheNomadTokenLacks(t *testing.T) {
	l := liveMIG(t)
	for op, want := range map[string]string{
		"acl":             "Nomad does not know the token",
		"nodes.list":      `the Nomad token lacks node "read"`,
		"node.drain":      `the Nomad token lacks node "write"`,
		"variable.get":    `the Nomad token lacks "read" on the variables`,
		"variable.put":    `the Nomad token lacks "write" on the variables`,
		"variable.delete": `the Nomad token lacks "destroy" on the variables`,
	} {
		lift := l.world.Inject(cloudtest.Fault{Op: op, Status: http.StatusForbidden})
		requireFindings(t, l.validate(t), "agent.hcl:4: error: "+want)
		lift()
	}

	fakenomad.In(l.world).SetVersion(fakenomad.Version16)
	requireFindings(t, l.validate(t), "agent.hcl:4: error: Nomad 1.6.3 fails every drain that comes with a token while ACLs are off")
	fakenomad.In(l.world).SetVersion(fakenomad.Version111)

	t.Setenv("NOMAD_TOKEN", "the operator's")
	assert.Empty(t, l.validate(t))
	l.files.edit(t, agentFile, `token   = "the-token"`, "")
	requireFindings(t, l.validate(t), "agent.hcl:2: could not check: the agent's own Nomad token")
	l.world.Inject(cloudtest.Fault{Service: fakenomad.Service, Drop: true})
	assert.Contains(t, l.findings(t, unchecked), "Nomad does not answer")
}
