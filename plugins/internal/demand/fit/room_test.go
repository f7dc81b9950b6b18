package fit_test

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/fit"
)

func TestWhyWorkDoesNotFit(t *testing.T) {
	node := newNode("a", meta("team", "red"), withGPUs("T4", 2, 16), func(n *api.Node) {
		n.HostVolumes = map[string]*api.HostVolumeInfo{"certs": {ReadOnly: true}}
		n.ReservedResources = &api.NodeReservedResources{
			Memory: api.NodeReservedMemoryResources{MemoryMB: 1000}, Networks: api.NodeReservedNetworkResources{ReservedHostPorts: "22, 90-99"},
		}
	})
	running := allocOf(t, "web", `{"Shared":{"Ports":[{"Value":80}]},"Tasks":{"main":{
		"Cpu":{"CpuShares":1000,"ReservedCores":[0]},"Devices":[{"Vendor":"nvidia","Type":"gpu","Name":"T4","DeviceIDs":["x"]}]}}}`)
	room := new(fit.Plan).Node(node, []fit.Alloc{running})
	small := func(adjust func(*api.Job)) *fit.Work { return newWork("job", 1, 1, adjust) }

	for want, w := range map[string]*fit.Work{
		"needs 3001 MHz of CPU, and the node has 3000 of 4000 free": newWork("job", 3001, 1),
		"needs 7001 MB of memory, and the node has 7000":            newWork("job", 1, 7001),
		"needs 4 reserved cores, and the node has 3 of 4 free":      small(func(j *api.Job) { j.TaskGroups[0].Tasks[0].Resources.Cores = new(4) }),
		"needs 60000 MB of disk, and the node has 50000":            small(func(j *api.Job) { j.TaskGroups[0].RequireDisk(&api.EphemeralDisk{SizeMB: new(60_000)}) }),

		`needs 2 of device "gpu", which the node does not have free`: small(wants("gpu", 2)),
		`needs 1 of device "nvidia/gpu" with ${device.attr.memory} > 20 GB, which the node does not have free`: small(
			wants("nvidia/gpu", 1, api.NewConstraint("${device.attr.memory}", ">", "20 GB"))),

		"needs port 80, which is in use on the node":                            small(onPort(80)),
		"needs port 95, which the node reserves":                                small(onPort(95)),
		`needs datacenter eu-* or dc2, and the node has "dc1"`:                  small(func(j *api.Job) { j.Datacenters = []string{"eu-*", "dc2"} }),
		`needs node pool "gpu", and the node has "default"`:                     small(func(j *api.Job) { j.NodePool = new("gpu") }),
		`needs driver "java", which the node lacks or finds unhealthy`:          small(func(j *api.Job) { j.TaskGroups[0].Tasks[0].Driver = "java" }),
		`needs host volume "data", which the node lacks`:                        small(mounts(api.VolumeRequest{Source: "data"})),
		`needs to write to host volume "certs", which is read-only on the node`: small(mounts(api.VolumeRequest{Source: "certs"})),
		`needs ${attr.kernel.name} = windows, and the node has "linux"`:         small(where("${attr.kernel.name}", "=", "windows")),
		"needs ${meta.team} = blue, and the node has another value":             small(where("${meta.team}", "=", "blue")),
		"needs ${meta.rack} is_set, and the node has no such value":             small(where("${meta.rack}", "is_set", "")),

		"needs distinct hosts, and already runs on the node":                          newWork("web", 1, 1, where("", "distinct_hosts", "true")),
		"allows 1 for each value of ${meta.team}, and the node's value has that many": newWork("web", 1, 1, where("${meta.team}", "distinct_property", "")),
	} {
		assert.EqualError(t, room.Check(w), want)
	}
	assert.NoError(t, room.Check(newWork("job", 3000, 7000, wants("gpu", 1), onPort(81), where("", "distinct_hosts", "true"))))
}

func TestOperators(t *testing.T) {
	for _, c := range []struct {
		have, operator, value string
		fits                  bool
	}{
		{"a", "=", "a", true}, {"a", "is", "b", false}, {"a", "!=", "b", true}, {"a", "not", "a", false},
		{"9", "<", "10", true}, {"9.5", ">=", "10", false}, {"9", "<", "1x", false}, {"b", ">", "a", true}, {"b", "<=", "b", true},
		{"beta", "regexp", "^b", true}, {"beta", "regexp", "^e", false}, {"beta", "regexp", "(", false},
		{"a, b", "set_contains", "b,a", true}, {"a,b", "set_contains_all", "b,c", false},
		{"a,b", "set_contains_any", "c, b", true}, {"a,b", "set_contains_any", "c", false},
		{"1.6.3", "version", "~> 1.6.0", true}, {"1.7.0-beta", "version", ">= 1.6", false}, {"x", "version", ">= 1", false},
		{"1.7.0-beta", "semver", ">= 1.6.0, < 1.7.0", true}, {"1.6.3", "semver", "~> 1.6.0", false},
		{"", "is_set", "", true}, {"", "is_not_set", "", false},
		{"linux", "=", "${attr.kernel.name}", true}, {"a", "!=", "${meta.none}", true}, {"a", "=", "${meta.none}", false},
		{"a", "resembles", "a", false},
	} {
		err := new(fit.Plan).Node(newNode("a", meta("x", c.have)), nil).Check(newWork("job", 1, 1, where("${meta.x}", c.operator, c.value)))
		assert.Equal(t, c.fits, err == nil, "%q %s %q: %v", c.have, c.operator, c.value, err)
	}
}

func TestAnAllocationHoldsItsLargestPhase(t *testing.T) {
	task := func(name, hook string, sidecar bool, cpu, memoryMB int) func(*api.Job) {
		return func(j *api.Job) {
			j.TaskGroups[0].AddTask(api.NewTask(name, "docker").Require(&api.Resources{CPU: &cpu, MemoryMB: &memoryMB}).
				SetLifecycle(&api.TaskLifecycle{Hook: hook, Sidecar: sidecar}))
		}
	}
	w := newWork("job", 500, 500,
		task("init", "prestart", false, 900, 10), task("proxy", "prestart", true, 50, 50),
		task("warm", "poststart", false, 100, 100), task("clean", "poststop", false, 10, 550))
	assert.Equal(t, fit.Resources{CPU: 950, MemoryMB: 650}, w.Needs)

	running := allocOf(t, "job", `{"Shared":{"DiskMB":300},"TaskLifecycles":{"main":null,"init":{"Hook":"prestart"}},"Tasks":{
		"main":{"Cpu":{"CpuShares":500},"Memory":{"MemoryMB":500}},"init":{"Cpu":{"CpuShares":900},"Memory":{"MemoryMB":10}}}}`)
	assert.Equal(t, fit.Resources{CPU: 900, MemoryMB: 500, DiskMB: 300}, new(fit.Plan).Node(newNode("a"), []fit.Alloc{running}).Used())
}

func TestWhatNoNodeShowsIsNamed(t *testing.T) {
	w := newWork("db", 1, 1, mounts(api.VolumeRequest{Type: "csi", Source: "data"}))
	assert.Equal(t, `CSI volume "data"`, w.Unjudged)
	assert.NoError(t, newNode("a").Shape().Check(w, nil))
}

func TestBareObjectsFitNothing(t *testing.T) {
	room := new(fit.Plan).Node(fit.NodeOf(&api.Node{}), []fit.Alloc{new(fit.AllocStub).Alloc()})
	bare := fit.WorkOf(&api.Job{TaskGroups: []*api.TaskGroup{{Tasks: []*api.Task{{}}}}})
	assert.Error(t, room.Check(bare[0]))
}

func TestAReasonDoesNotQuoteWhatAJobComparesWithASecret(t *testing.T) {
	const secret = "correct-horse"
	for _, constraint := range []func(*api.Job){where("${meta.join_token}", "=", secret), where(secret, "=", "${meta.join_token}")} {
		err := newNode("a").Shape().Check(newWork("job", 100, 100, constraint), nil)
		require.ErrorContains(t, err, "${meta.join_token}")
		assert.NotContains(t, err.Error(), secret)
	}
}
