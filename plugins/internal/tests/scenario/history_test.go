package scenario

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

func TestEventsTellTheStoryOfAnOutageAcrossARestart(t *testing.T) {
	play(t, func(s *setup) {
		s.addMIG(fakegce.MIGConfig{Size: 2})
		s.quota(2)
		s.run(zonal(nil))
		s.demand.set(4)
		s.wait(30 * time.Minute)
		s.Restart()
		s.wait(30 * time.Second)
		s.quota(-1)
		s.command("retry", class)
		s.settles(4, 2*time.Minute)
		s.demand.set(1)
		s.settles(1, 2*time.Minute)

		story := s.command("events", class)
		assert.Regexp(s, "(?s)"+strings.Join([]string{
			`goal +goal changed: from=2 to=4 reason=\S`,
			`launch +requested capacity: pool=default units=2`,
			`refusal +capacity refused: pool=default class=quota code=QUOTA_EXCEEDED`,
			`capacity refused again \(\d\d times, until 00:[23]`,
			`restored a hold`,
			`command +took up a command: command=retry answer="ended 1 hold" by=\S+@`,
			`launch +requested capacity`,
			`goal +goal changed: from=4 to=1`,
			`drain +draining node \(3 times, until \S+\): pool=default reason=scale-in machines=\S+,\S+,\S+`,
			`termination +terminating drained machine \(3 times`,
		}, ".*"), story)
		assert.Less(s, strings.Count(story, "\n"), 20, story)

		recent := s.command("events", "-since", "5m", "-json")
		assert.Equal(s, [][]string{{`"kind":"goal"`}, {`"kind":"drain"`}, {`"kind":"termination"`}},
			regexp.MustCompile(`"kind":"\w+"`).FindAllStringSubmatch(recent, -1), recent)
	})
}

func TestStatusSaysWhenADisabledPolicyHasFinished(t *testing.T) {
	play(t, func(s *setup) {
		_, running := s.scaleInUnderBatch(nil, hourOfBatch)
		s.awaitsBatch()
		running.Stop()
		s.wait(20 * time.Minute)
		assert.Equal(s, "finishing", s.state().State)
		assert.False(s, s.record(class).Fresh(time.Now()), "others must not count on the group")
		assert.NotContains(s, s.command("status"), "safe to go back")

		s.wait(time.Hour)
		assert.Contains(s, s.command("status"), "it is safe to go back to stock")
		assert.Contains(s, s.command("events"), "terminating drained machine")
	})
}

func TestStatusShowsPoolsMachinesAndADryRunsPlan(t *testing.T) {
	play(t, func(s *setup) {
		s.twoTiers()
		s.run(tiered(keys{"pool_spot": "mig_name=preferred max=2"}))
		s.demand.set(3)
		s.settles(3, 2*time.Minute)
		s.run(asksFor(tiered(keys{"capacity_group": "trial", "dry-run": "true"}), 5))
		s.wait(time.Minute)
		shown := s.command("status")
		assert.Contains(s, shown, `
batch: it has all that the agent asked for; more needs a higher metric or max, or the end of a cooldown
  POOL      PRIORITY  MAX  RUNNING  JOINED  TRYING  PARKED  DRAINING  ID
  spot      1         2    2        2       0       0       0         acme/europe-west1-b/preferred
  standard  2         -    1        1       0       0       0         acme/europe-west1-b/fallback
  POOL      ZONE            TYPE            MARKET     MACHINES
  spot      europe-west1-b  n2d-standard-4  spot       2
  standard  europe-west1-b  e2-standard-4   on-demand  1
  target block loaded at 2000-01-01T00:00:00Z
`)
		assert.Contains(s, shown, "trial (dry run): it has 3 and changes nothing; for a count of 5 it would do this: request 2 from spot")
	})
}

func TestADriverThatAGroupHasLeftDoesNotWriteOverItsSuccessor(t *testing.T) {
	play(t, func(s *setup) {
		_, running := s.scaleInUnderBatch(nil, hourOfBatch)
		s.awaitsBatch()
		running.Stop()
		s.demand.set(1)
		s.run(s.instant(keys{"node_class": "other"}))
		s.wait(time.Minute)
		s.throughout(5*time.Minute, "the record is the live policy's", func() bool {
			record := s.record(class)
			return record.Driver == "aws-ec2-fleet" && record.Fresh(time.Now())
		})
	})
}
