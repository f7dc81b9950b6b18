package notices_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/asg"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/fleet"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

func TestMain(m *testing.M) {
	awstest.Isolate()
	m.Run()
}

type fixture struct {
	*fakeaws.AWS
	t        *testing.T
	world    *cloudtest.World
	queue    *fakeaws.Queue
	notifier provider.Notifier
	ids      []string
}

// withQueue runs on the example role, with 100 spot instances.
func withQueue(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		world := cloudtest.New(t, cloudtest.Config{})
		f := &fixture{AWS: fakeaws.In(world), t: t, world: world}
		f.queue = f.AddQueue(awstest.Region, "nomad-interruptions")
		f.ids = f.AddInstances(100, fakeaws.EC2Instance{Zone: awstest.ZoneA, Market: fakeaws.Spot}, cloudtest.NodeConfig{NeverJoin: true})
		f.AttachPolicy(awstest.Example(t, "iam/aws-interruption-queue.json"))
		f.notifier = awstest.Notifier(t, asg.Driver, world, f.queue.URL())
		test(t, f)
	})
}

func (f *fixture) next() []provider.Notice {
	notices, err := f.notifier.Notices(f.t.Context())
	require.NoError(f.t, err)
	return notices
}

func of(kind provider.NoticeKind, ids ...string) (notices []provider.Notice) {
	for _, id := range ids {
		notices = append(notices, provider.Notice{MachineID: id, Kind: kind})
	}
	return notices
}

func TestEachEventIsANotice(t *testing.T) {
	withQueue(t, func(t *testing.T, f *fixture) {
		f.RecommendRebalance(f.ids[0])
		assert.Equal(t, of(provider.AtRisk, f.ids[0]), f.next())
		f.ScheduleMaintenance(f.ids[:3]...)
		assert.Equal(t, of(provider.Maintenance, f.ids[:3]...), f.next())

		start := time.Now()
		time.AfterFunc(7*time.Second, func() { f.WarnOfInterruption(f.ids[0]) })
		assert.Equal(t, of(provider.Interruption, f.ids[0]), f.next())
		assert.Equal(t, 7*time.Second, time.Since(start), "a message ends the wait")
		assert.Empty(t, f.next())
		assert.Equal(t, 27*time.Second, time.Since(start), "an empty queue is polled every 20 s")

		time.Sleep(100 * time.Second)
		assert.Equal(t, of(provider.Changed, f.ids[0], f.ids[0]), f.next(), "shutting-down and terminated")
		assert.Zero(t, f.queue.Len())
	})
}

func TestBothFormsOfALifecycleAction(t *testing.T) {
	for _, direct := range []bool{false, true} {
		withQueue(t, func(t *testing.T, f *fixture) {
			group := f.AddASG(fakeaws.ASGConfig{Name: "batch", Zones: []string{awstest.ZoneA}, Desired: 1, Hook: fakeaws.ASGHook{Name: "drain", Direct: direct}})
			group.SetDesired(0)
			assert.Equal(t, of(provider.Changed, group.Instances()[0].ID), f.next())
		})
	}
}

func TestOtherMessagesAreDeletedAndIgnored(t *testing.T) {
	const (
		id     = `"i-0123456789abcdef0"`
		health = `{"source":"aws.health","detail-type":"AWS Health Event","detail":{"service":%q,"eventTypeCategory":%q,"statusCode":%q,` +
			`"affectedEntities":[{"entityValue":` + id + `,"status":%q}]}}`
		warning = `{"source":%q,"detail-type":"EC2 Spot Instance Interruption Warning","detail":{"instance-id":%s}}`
	)
	withQueue(t, func(t *testing.T, f *fixture) {
		for _, body := range []string{
			"hello", "null", "[]", `{"detail":7}`, `{"Event":"autoscaling:TEST_NOTIFICATION","AutoScalingGroupName":"batch"}`,
			`{"EC2InstanceId":` + id + `,"LifecycleTransition":"autoscaling:EC2_INSTANCE_LAUNCHING"}`,
			`{"source":"aws.ec2","detail-type":"EC2 Instance State-change Notification","detail":{"instance-id":` + id + `,"state":"running"}}`,
			fmt.Sprintf(warning, "acme", id), fmt.Sprintf(warning, "aws.ec2", `"i-1\nlevel=error"`), fmt.Sprintf(warning, "aws.ec2", `""`),
			fmt.Sprintf(health, "RDS", "scheduledChange", "upcoming", ""), fmt.Sprintf(health, "EC2", "issue", "open", ""),
			fmt.Sprintf(health, "EC2", "scheduledChange", "closed", ""), fmt.Sprintf(health, "EC2", "scheduledChange", "upcoming", "RESOLVED"),
		} {
			f.queue.Send(body)
			assert.Empty(t, f.next(), body)
			assert.Zero(t, f.queue.Len(), body)
		}
		f.queue.Send(fmt.Sprintf(warning, "aws.ec2", id), "junk", fmt.Sprintf(health, "EC2", "scheduledChange", "upcoming", "PENDING"))
		assert.Len(t, f.next(), 2, "the same forms with the right values count, a warning even without a time")
	})
}

func TestAnOldWarningIsDropped(t *testing.T) {
	for age, want := range map[time.Duration]int{9 * time.Minute: 1, 11 * time.Minute: 0} {
		withQueue(t, func(t *testing.T, f *fixture) {
			f.WarnOfInterruption(f.ids[0])
			time.Sleep(age)
			assert.Len(t, f.next(), 2+want, "beside the two changes of state")
		})
	}
}

func TestABacklogIsDrainedInBatches(t *testing.T) {
	withQueue(t, func(t *testing.T, f *fixture) {
		f.world.Inject(cloudtest.Fault{Service: fakeaws.ServiceSQS, Delay: 50 * time.Millisecond})
		f.queue.DeliverTwice(true)
		f.WarnOfInterruption(f.ids[:50]...)
		start, notices := time.Now(), 0
		for range 10 {
			notices += len(f.next())
		}
		assert.Equal(t, 100, notices)
		assert.Zero(t, f.queue.Len())
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestAFailedDeleteLosesNoNotice(t *testing.T) {
	for _, fault := range []cloudtest.Fault{{Status: http.StatusForbidden}, {Hang: true}, {Drop: true}} {
		withQueue(t, func(t *testing.T, f *fixture) {
			fault.Op = "DeleteMessageBatch"
			lift := f.world.Inject(fault)
			f.WarnOfInterruption(f.ids[:11]...)
			assert.Len(t, f.next(), 10)
			assert.Len(t, f.next(), 1)
			_, err := f.notifier.Notices(t.Context())
			require.ErrorContains(t, err, "cannot delete")
			lift()
			for seen := 0; seen < 11; {
				again := f.next()
				require.NotEmpty(t, again)
				seen += len(again)
			}
			assert.Zero(t, f.queue.Len())
		})
	}
}

func TestWhichQueueIsRead(t *testing.T) {
	withQueue(t, func(t *testing.T, f *fixture) {
		elsewhere := f.AddQueue("eu-west-1", "nomad-interruptions")
		for _, driver := range []provider.Driver{asg.Driver, fleet.Driver} {
			read := func(url string) error {
				_, err := awstest.Notifier(t, driver, f.world, url).Notices(t.Context())
				return err
			}
			require.ErrorIs(t, read(""), errors.ErrUnsupported)
			_, err := driver.Connect(awstest.Env(f.world, map[string]string{"interruption_queue": "nomad-interruptions"}))
			require.ErrorContains(t, err, "an SQS queue's URL")

			f.AttachPolicy(awstest.Example(t, "iam/aws-interruption-queue.json"))
			assert.True(t, refusal.From(read(elsewhere.URL())).Has(refusal.Permission), "the example role reads one queue")
			f.AllowOnly("*")
			elsewhere.Send("junk")
			require.NoError(t, read(elsewhere.URL()))
			assert.Zero(t, elsewhere.Len())
			require.ErrorContains(t, read(elsewhere.URL()+"-2"), "does not exist")
		}
	})
}
