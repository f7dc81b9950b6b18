package aws_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
)

func TestARoleIsAssumedInThePoolsRegion(t *testing.T) {
	for region, role := range map[string]string{
		"us-gov-west-1": "arn:aws-us-gov:iam::210987654321:role/scaler",
		"cn-north-1":    "arn:aws-cn:iam::210987654321:role/scaler",
	} {
		inProfile := fmt.Sprintf("[default]\nrole_arn = %s\nsource_profile = base\n[profile base]\naws_access_key_id = key\naws_secret_access_key = secret\n", role)
		t.Setenv("AWS_ENDPOINT_URL_STS", "http://127.0.0.1")
		t.Setenv("AWS_CONFIG_FILE", writeFile(t, []byte(inProfile)))
		for _, block := range []map[string]string{{"aws_role_arn": role}, noKeys} {
			session, err := aws.Connect(awstest.Env(newWorld(t), block))
			require.NoError(t, err)
			account, err := session.Account(t.Context(), region)
			assert.NoError(t, err, block)
			assert.Equal(t, "aws:210987654321", account)
		}
	}
}

func TestTheExternalIDIsSent(t *testing.T) {
	for id, accepted := range map[string]bool{"cluster-7": true, "cluster-8": false, "": false} {
		world := newWorld(t)
		fakeaws.In(world).SetBehavior(fakeaws.Behavior{ExternalID: "cluster-7"})
		session, err := aws.Connect(awstest.Env(world, map[string]string{"aws_role_arn": "arn:aws:iam::210987654321:role/scaler", "aws_external_id": id}))
		require.NoError(t, err)
		_, err = session.Account(t.Context(), awstest.Region)
		assert.Equal(t, accepted, err == nil, id)
	}
}

func TestABadExternalIDIsNamed(t *testing.T) {
	for _, block := range []map[string]string{
		{"aws_external_id": "cluster-7"},
		{"aws_external_id": "cluster 7", "aws_role_arn": "arn:aws:iam::210987654321:role/scaler"},
	} {
		_, err := aws.Connect(awstest.Env(nil, block))
		assert.ErrorContains(t, err, "aws_external_id")
	}
}
