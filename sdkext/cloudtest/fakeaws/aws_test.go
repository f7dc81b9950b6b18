package fakeaws_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

const (
	awsRegion = "us-east-1"
	eastA     = "us-east-1a"
	eastB     = "us-east-1b"
	eastC     = "us-east-1c"
)

type awsFixture struct {
	*fakeaws.AWS
	t      *testing.T
	ctx    context.Context
	world  *cloudtest.World
	config aws.Config
	ec2    *ec2.Client
	asg    *autoscaling.Client
	harm   []string
}

func (f *awsFixture) Errorf(format string, args ...any) {
	f.harm = append(f.harm, fmt.Sprintf(format, args...))
}

// withAWS runs a test on virtual time, and fails it for harm it did not expect.
func withAWS(t *testing.T, test func(*testing.T, *awsFixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &awsFixture{t: t, ctx: t.Context()}
		f.world = cloudtest.New(f, cloudtest.Config{Delays: cloudtest.Delays{Create: 10 * time.Second, Join: 20 * time.Second, Delete: 5 * time.Second}})
		f.AWS = fakeaws.In(f.world)
		f.config = aws.Config{
			Region:       awsRegion,
			Credentials:  credentials.NewStaticCredentialsProvider("key", "secret", ""),
			BaseEndpoint: aws.String("http://127.0.0.1"),
			HTTPClient:   f.world.Client(),
			Retryer:      func() aws.Retryer { return aws.NopRetryer{} },
		}
		f.ec2, f.asg = ec2.NewFromConfig(f.config), autoscaling.NewFromConfig(f.config)
		for _, zone := range []string{eastA, eastB, eastC} {
			f.AddSubnet("subnet-"+zone, zone)
		}
		f.AddLaunchTemplate(fakeaws.LaunchTemplate{Region: awsRegion, Name: "workers", InstanceProfile: "worker", Tags: map[string]string{"team": "a"}})
		test(t, f)
		f.world.Sync()
		assert.Empty(t, f.harm)
	})
}

func (f *awsFixture) expectHarm(n int, cause string) {
	f.t.Helper()
	f.world.Sync()
	require.Len(f.t, f.harm, n)
	for _, report := range f.harm {
		assert.Contains(f.t, report, cause)
	}
	f.harm = nil
}

func (f *awsFixture) finishWork(instanceID string) {
	for _, m := range f.world.Machines() {
		if m.ID == instanceID {
			fakenomad.In(f.world).FinishWork(m.NodeID)
		}
	}
}

func assertAWSError(t *testing.T, err error, status int, code string) {
	t.Helper()
	var apiErr smithy.APIError
	var httpErr *smithyhttp.ResponseError
	require.ErrorAs(t, err, &apiErr)
	require.ErrorAs(t, err, &httpErr)
	assert.Equal(t, code, apiErr.ErrorCode())
	assert.Equal(t, status, httpErr.HTTPStatusCode())
}

func TestAWSAssumedRole(t *testing.T) {
	withAWS(t, func(t *testing.T, f *awsFixture) {
		const role = "arn:aws:iam::210987654321:role/scaler"
		f.SetBehavior(fakeaws.Behavior{RequiredRole: role})
		_, err := f.ec2.DescribeSubnets(f.ctx, &ec2.DescribeSubnetsInput{})
		assertAWSError(t, err, 403, "UnauthorizedOperation")

		config := f.config.Copy()
		config.Credentials = stscreds.NewAssumeRoleProvider(sts.NewFromConfig(f.config), role)
		_, err = ec2.NewFromConfig(config).DescribeSubnets(f.ctx, &ec2.DescribeSubnetsInput{})
		require.NoError(t, err)
		identity, err := sts.NewFromConfig(config).GetCallerIdentity(f.ctx, &sts.GetCallerIdentityInput{})
		require.NoError(t, err)
		assert.Equal(t, "210987654321", *identity.Account)
	})
}

func TestAWSRequestBucketsArePerRegion(t *testing.T) {
	withAWS(t, func(t *testing.T, f *awsFixture) {
		describe := func(region string) error {
			_, err := f.ec2.DescribeInstances(f.ctx, &ec2.DescribeInstancesInput{}, func(o *ec2.Options) { o.Region = region })
			return err
		}
		for range 50 {
			require.NoError(t, describe(awsRegion))
		}
		assertAWSError(t, describe(awsRegion), 503, "RequestLimitExceeded")
		require.NoError(t, describe("eu-west-1"))
		time.Sleep(100 * time.Millisecond)
		require.NoError(t, describe(awsRegion))

		f.world.Inject(cloudtest.Fault{Service: fakeaws.ServiceEC2, Status: 500})
		assertAWSError(t, describe("eu-west-1"), 500, "InternalError")
	})
}
