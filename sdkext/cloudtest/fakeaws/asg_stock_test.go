package fakeaws_test

import (
	"net/http/httptest"
	"os"
	"testing"

	"github.com/hashicorp/go-hclog"
	stock "github.com/hashicorp/nomad-autoscaler/plugins/builtin/target/aws-asg/plugin"
	"github.com/hashicorp/nomad-autoscaler/sdk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
)

func TestASGServesTheStockTarget(t *testing.T) {
	world := cloudtest.New(t, cloudtest.Config{})
	server := httptest.NewServer(world)
	defer server.Close()
	fakeaws.In(world).AllowOnly(fakeaws.StockASGActions()...)
	g := fakeaws.In(world).AddASG(fakeaws.ASGConfig{Name: "batch", Zones: []string{eastA}, Desired: 1, Node: cloudtest.NodeConfig{Class: "batch"}})

	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	t.Setenv("AWS_ENDPOINT_URL_AUTO_SCALING", server.URL)
	t.Setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "false")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	t.Setenv("AWS_PROFILE", "")
	target := stock.NewAWSASGPlugin(hclog.NewNullLogger())
	require.NoError(t, target.SetConfig(map[string]string{
		"aws_region": awsRegion, "aws_access_key_id": "key", "aws_secret_access_key": "secret", "nomad_address": server.URL,
	}))

	policy := map[string]string{"aws_asg_name": "batch", "node_class": "batch"}
	for _, count := range []int64{3, 2} {
		require.NoError(t, target.Scale(sdk.ScalingAction{Count: count}, policy))
		status, err := target.Status(policy)
		require.NoError(t, err)
		assert.True(t, status.Ready)
		assert.Equal(t, count, status.Count)
		assert.Len(t, g.Instances(), int(count))
	}
	assert.NotEmpty(t, g.Tags(), "it records a scale-in there")
}
