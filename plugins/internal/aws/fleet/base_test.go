package fleet

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/assert"
)

func TestTheBaseFollowsTheOperatorAndNotUs(t *testing.T) {
	fleet := func(total, onDemand int32) definition {
		return definition{targets: types.TargetCapacitySpecification{
			TotalTargetCapacity: &total, OnDemandTargetCapacity: &onDemand, DefaultTargetCapacityType: types.DefaultTargetCapacityTypeSpot,
		}}
	}
	for name, test := range map[string]struct {
		memo  string
		fleet definition
		want  int
	}{
		"with no memo":                        {"", fleet(2, 2), 2},
		"with a memo that cannot be read":     {"?", fleet(2, 2), 2},
		"lowered along with the total":        {"base=4 seen=4", fleet(2, 2), 4},
		"with the total raised by hand since": {"base=4 seen=2", fleet(10, 2), 4},
		"lowered by the operator":             {"base=4 seen=4", fleet(10, 1), 1},
		"removed by the operator":             {"base=4 seen=4", fleet(10, 0), 0},
		"raised by the operator":              {"base=4 seen=2", fleet(10, 6), 6},
	} {
		var base fixedBase
		base.follow(test.fleet, test.memo)
		assert.Equal(t, test.want, base.units, name)
	}

	var base fixedBase
	base.follow(fleet(10, 4), "")
	base.noteSent(fleet(10, 4), fleet(10, 4).withFixed(9, 3))
	for _, reading := range []definition{fleet(10, 4), fleet(9, 3), fleet(9, 3)} {
		base.follow(reading, "")
	}
	assert.Equal(t, 4, base.units, "after we removed one of its instances")
}
