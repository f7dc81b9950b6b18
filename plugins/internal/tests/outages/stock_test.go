//go:build bench

package outages

import (
	"math"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/hashicorp/go-hclog"
	nomadapm "github.com/hashicorp/nomad-autoscaler/plugins/builtin/apm/nomad/plugin"
	awsasg "github.com/hashicorp/nomad-autoscaler/plugins/builtin/target/aws-asg/plugin"
	gcemig "github.com/hashicorp/nomad-autoscaler/plugins/builtin/target/gce-mig/plugin"
	agenttarget "github.com/hashicorp/nomad-autoscaler/plugins/target"
	"github.com/hashicorp/nomad-autoscaler/sdk"
	"github.com/hashicorp/nomad-autoscaler/sdk/helper/scaleutils"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/compute/v1"
	"google.golang.org/api/option"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

// The stock plugins run unmodified. They have no setting for a transport, and
// virtual time stands still while a socket is open, so their clients are
// exchanged for ones that reach the fakes in memory.

// stockUtilisation is the percentage of CPU that stock's policy keeps allocated.
const stockUtilisation = "70"

func startStockASG(t *trial) {
	plugin := awsasg.NewAWSASGPlugin(hclog.NewNullLogger())
	require.NoError(t, plugin.SetConfig(virtual.Credentials("aws-asg")))
	*field[*autoscaling.Client](plugin, "asg") = autoscaling.NewFromConfig(aws.Config{
		Region: region, BaseEndpoint: new("http://127.0.0.1"), HTTPClient: t.world.Client(),
		Credentials: credentials.NewStaticCredentialsProvider("key", "secret", ""),
	}, autoscaling.WithAPIOptions(parseOnce()))
	runStock(t, plugin, keys{"aws_asg_name": string(t.markets[0])})
}

func startStockMIG(t *trial) {
	plugin := gcemig.NewGCEMIGPlugin(hclog.NewNullLogger())
	*field[func(keys) error](plugin, "setupGCEClientsFunc") = func(keys) (err error) {
		*field[*compute.Service](plugin, "service"), err = compute.NewService(t.Context(), option.WithHTTPClient(t.world.Client()))
		return err
	}
	require.NoError(t, plugin.SetConfig(keys{}))
	runStock(t, plugin, migKeys(keys{"mig_name": string(t.markets[0])}))
}

// runStock scales the group of the preferred market, since a stock target knows no other.
func runStock(t *trial, plugin agenttarget.Target, block keys) {
	config := fakenomad.In(t.world).ClientConfig()
	utils, err := scaleutils.NewClusterScaleUtils(config, hclog.NewNullLogger())
	require.NoError(t, err)
	own := field[*scaleutils.ClusterScaleUtils](plugin, "clusterUtils")
	utils.ClusterNodeIDLookupFunc = (*own).ClusterNodeIDLookupFunc
	*own = utils

	check := virtual.Check{Strategy: "pass-through", Metric: func() float64 { return float64(t.wanted()) }}
	if t.queue {
		check = virtual.Check{Strategy: "target-value", Config: keys{"target": stockUtilisation}, Metric: allocatedCPU(t, config)}
		// Otherwise it would drain running jobs, which Nomad never reruns.
		block["node_selector_strategy"] = "empty_ignore_system"
	}
	t.run(virtual.Start(t, t.world, t.seed, nil), virtual.Policy{Plugin: plugin, Target: block, Checks: []virtual.Check{check}})
}

// allocatedCPU asks the stock APM. During a drain, and while no node is ready,
// it gives an error, which is no data.
func allocatedCPU(t *trial, config *api.Config) func() float64 {
	apm := nomadapm.NewNomadPlugin(hclog.NewNullLogger())
	require.NoError(t, apm.SetConfig(keys{}))
	client, err := api.NewClient(config)
	require.NoError(t, err)
	*field[*api.Client](apm, "client") = client
	return func() float64 {
		series, err := apm.Query("node_percentage-allocated_cpu/"+class+"/class", sdk.TimeRange{From: time.Now().Add(-time.Minute), To: time.Now()})
		if err != nil {
			assert.Regexp(t, "is draining|no nodes identified", err.Error())
			return math.NaN()
		}
		return series[0].Value
	}
}
