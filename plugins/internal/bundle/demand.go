package bundle

import (
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/query"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/validate"
)

var nomadDemand = validate.Plugin{
	Kind: sdk.PluginTypeAPM, Name: query.Driver, CheckAgent: demand.CheckAgent,
	CheckUse: checkDemandQuery, CheckTogether: checkDemandPolicies, ReadsJobs: true,
}

// Demand gives the program of nomad-demand.
func Demand() cli.Program {
	return withoutCloud(query.Driver, func(log hclog.Logger) any { return demand.New(log, nil) })
}
