package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

func TestTheStrategysRecordKeepsNoGrowthAlivePastALoweredMax(t *testing.T) {
	for name, limit := range map[string]int{"to what runs": 4, "to a little more": 6, "not at all": 40} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				s.addMIG(fakegce.MIGConfig{Size: 2})
				s.quota(4)
				s.demand.set(40)
				policy := s.run(cooling(checked(zonal(keys{"backoff_max": "6m"}), aware(s.demand.get, nil)), time.Minute))
				s.within(15*time.Minute, "it rests in a long hold", func() bool {
					record := s.record(class)
					return record.Trying == 0 && record.Blocked != nil && time.Until(record.Blocked.Until) > 90*time.Second
				})

				peak := s.peak()
				policy.SetMax(limit)
				s.quota(100)
				s.wait(4 * time.Minute)
				s.settles(limit, time.Second)
				assert.Equal(s, limit, peak())
			})
		})
	}
}
