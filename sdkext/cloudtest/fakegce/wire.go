package fakegce

import (
	"maps"
	"path"
	"strconv"
	"strings"
	"time"
)

// These types restate the wire format instead of borrowing the SDK's, so that
// a client's misreading of a field is not mirrored here.

type gceGroup struct {
	Kind                        string                 `json:"kind"`
	Name                        string                 `json:"name"`
	SelfLink                    string                 `json:"selfLink"`
	Zone                        string                 `json:"zone,omitempty"`
	Region                      string                 `json:"region,omitempty"`
	BaseInstanceName            string                 `json:"baseInstanceName"`
	InstanceTemplate            string                 `json:"instanceTemplate"`
	Versions                    []gceVersion           `json:"versions"`
	TargetSize                  int                    `json:"targetSize"`
	TargetStoppedSize           int                    `json:"targetStoppedSize"`
	TargetSuspendedSize         int                    `json:"targetSuspendedSize"`
	CurrentActions              map[string]int         `json:"currentActions"`
	ListManagedInstancesResults string                 `json:"listManagedInstancesResults"`
	DistributionPolicy          *gceDistributionPolicy `json:"distributionPolicy,omitempty"`
	FlexibilityPolicy           any                    `json:"instanceFlexibilityPolicy,omitempty"`
	StatefulPolicy              any                    `json:"statefulPolicy,omitempty"`
	StandbyPolicy               struct {
		Mode string `json:"mode"`
	} `json:"standbyPolicy"`
	InstanceLifecyclePolicy struct {
		DefaultActionOnFailure string `json:"defaultActionOnFailure"`
		ForceUpdateOnRepair    string `json:"forceUpdateOnRepair"`
	} `json:"instanceLifecyclePolicy"`
	TargetSizePolicy struct {
		Mode string `json:"mode"`
	} `json:"targetSizePolicy"`
	UpdatePolicy struct {
		Type                       string `json:"type"`
		InstanceRedistributionType string `json:"instanceRedistributionType,omitempty"`
		MaxSurge                   struct {
			Fixed      int `json:"fixed"`
			Calculated int `json:"calculated"`
		} `json:"maxSurge"`
	} `json:"updatePolicy"`
	Status struct {
		IsStable              bool           `json:"isStable"`
		Autoscaler            string         `json:"autoscaler,omitempty"`
		BulkInstanceOperation map[string]any `json:"bulkInstanceOperation,omitempty"`
		VersionTarget         struct {
			IsReached bool `json:"isReached"`
		} `json:"versionTarget"`
		Stateful struct {
			HasStatefulConfig bool `json:"hasStatefulConfig"`
		} `json:"stateful"`
	} `json:"status"`
}

type gceVersion struct {
	InstanceTemplate string         `json:"instanceTemplate"`
	TargetSize       map[string]int `json:"targetSize,omitempty"`
}

type gceDistributionPolicy struct {
	Zones       []map[string]string `json:"zones"`
	TargetShape string              `json:"targetShape"`
}

type gceManagedInstance struct {
	Instance       string          `json:"instance,omitempty"`
	Name           string          `json:"name"`
	ID             uint64          `json:"id,string,omitempty"`
	InstanceStatus string          `json:"instanceStatus,omitempty"`
	TargetStatus   string          `json:"targetStatus,omitempty"`
	CurrentAction  string          `json:"currentAction"`
	Version        gceVersion      `json:"version,omitzero"`
	LastAttempt    *gceLastAttempt `json:"lastAttempt,omitempty"`
}

type gceLastAttempt struct {
	Errors gceErrors `json:"errors"`
}

type gceErrors struct {
	Errors []gceError `json:"errors"`
}

type gceError struct {
	Code         string           `json:"code"`
	Message      string           `json:"message"`
	ErrorDetails []gceErrorDetail `json:"errorDetails,omitempty"`
}

type gceErrorDetail struct {
	QuotaInfo *gceQuotaInfo `json:"quotaInfo,omitempty"`
	ErrorInfo *gceErrorInfo `json:"errorInfo,omitempty"`
}

type gceQuotaInfo struct {
	MetricName string            `json:"metricName"`
	LimitName  string            `json:"limitName"`
	Limit      int               `json:"limit"`
	Dimensions map[string]string `json:"dimensions"`
}

type gceErrorInfo struct {
	Reason    string            `json:"reason"`
	Domain    string            `json:"domain"`
	Metadatas map[string]string `json:"metadatas"`
}

type gceListedError struct {
	Error                 gceError          `json:"error"`
	Timestamp             string            `json:"timestamp"`
	InstanceActionDetails *gceActionDetails `json:"instanceActionDetails,omitempty"`
}

type gceActionDetails struct {
	Action   string     `json:"action"`
	Instance string     `json:"instance"`
	Version  gceVersion `json:"version"`
}

type gceOperation struct {
	Kind                string       `json:"kind"`
	Name                string       `json:"name"`
	SelfLink            string       `json:"selfLink"`
	Zone                string       `json:"zone,omitempty"`
	Region              string       `json:"region,omitempty"`
	OperationType       string       `json:"operationType"`
	TargetLink          string       `json:"targetLink"`
	ClientOperationID   string       `json:"clientOperationId,omitempty"`
	InsertTime          string       `json:"insertTime"`
	Status              string       `json:"status"`
	Warnings            []gceWarning `json:"warnings,omitempty"`
	Error               *gceErrors   `json:"error,omitempty"`
	HTTPErrorStatusCode int          `json:"httpErrorStatusCode,omitempty"`
	HTTPErrorMessage    string       `json:"httpErrorMessage,omitempty"`
}

type gceWarning struct {
	Code    string        `json:"code"`
	Message string        `json:"message"`
	Data    []gceKeyValue `json:"data"`
}

type gceKeyValue struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// gceNoActions exists because the API sends its zeros.
var gceNoActions = map[string]int{
	"none": 0, "creating": 0, "creatingWithoutRetries": 0, "verifying": 0, "recreating": 0, "deleting": 0, "abandoning": 0,
	"restarting": 0, "refreshing": 0, "suspending": 0, "resuming": 0, "stopping": 0, "starting": 0,
}

var gceTimeZone = time.FixedZone("", -7*60*60)

func gceTime(t time.Time) string { return t.In(gceTimeZone).Format("2006-01-02T15:04:05.000-07:00") }

func (g *MIG) instancePath(zone, name string) string {
	return "projects/" + g.config.Project + "/zones/" + zone + "/instances/" + name
}

func (g *MIG) scopeURLs() (zone, region string) {
	if g.regional() {
		return "", gceURL(g.scope)
	}
	return gceURL(g.scope), ""
}

func (g *MIG) wire() gceGroup {
	out := gceGroup{
		Kind: "compute#instanceGroupManager", Name: g.config.Name, BaseInstanceName: g.config.Name, SelfLink: gceURL(g.path),
		InstanceTemplate: gceURL(g.template.path), Versions: []gceVersion{{InstanceTemplate: gceURL(g.template.path)}},
		TargetSize: g.targetSize, TargetStoppedSize: g.config.Stopped, TargetSuspendedSize: g.config.Suspended,
		CurrentActions: maps.Clone(gceNoActions),
	}
	out.Zone, out.Region = g.scopeURLs()
	g.wirePolicies(&out)
	if types := g.config.Selections; len(types) > 0 {
		out.FlexibilityPolicy = map[string]any{"instanceSelections": map[string]any{"any": map[string]any{"machineTypes": types}}}
	}
	if c := g.canary; c.template != nil {
		out.Versions = append(out.Versions, gceVersion{gceURL(c.template.path), map[string]int{"fixed": c.size, "calculated": c.size}})
	}

	out.Status.IsStable, out.Status.VersionTarget.IsReached = g.operationsRunning == 0, !g.canaryIsShort()
	settled := 0
	for _, s := range g.listed() {
		if s.action == "NONE" {
			settled++
		} else {
			out.CurrentActions[strings.ToLower(s.action)]++
		}
		dead := s.targetStatus == "RUNNING" && s.status != "RUNNING"
		unnoticed := !s.deleting() && g.w.Now().Sub(s.repairedAt) < g.c.behavior.StableLag
		if s.action != "NONE" && !unnoticed || dead && g.c.behavior.DeadVMsUnstable {
			out.Status.IsStable = false
		}
		if g.outdated(s) {
			out.Status.VersionTarget.IsReached = false
		}
	}
	out.CurrentActions["none"] = settled
	return out
}

func (g *MIG) wirePolicies(out *gceGroup) {
	pick := func(condition bool, yes, no string) string {
		if condition {
			return yes
		}
		return no
	}
	out.ListManagedInstancesResults = pick(g.config.PageSize > 0, "PAGINATED", "PAGELESS")
	out.StandbyPolicy.Mode = pick(g.config.ScaleOutPool, "SCALE_OUT_POOL", "MANUAL")
	out.InstanceLifecyclePolicy.DefaultActionOnFailure = pick(g.config.NoRepair, "DO_NOTHING", "REPAIR")
	out.InstanceLifecyclePolicy.ForceUpdateOnRepair = pick(g.config.UpdateOnRepair, "YES", "NO")
	out.TargetSizePolicy.Mode = pick(g.config.Bulk, "BULK", "INDIVIDUAL")
	if g.config.Bulk {
		out.Status.BulkInstanceOperation = g.bulk.wire()
	}
	out.Status.Autoscaler = pick(g.config.Autoscaled, gceURL(g.scope+"/autoscalers/"+g.config.Name), "")
	out.UpdatePolicy.Type = pick(g.rollout.maxSurge > 0, "PROACTIVE", "OPPORTUNISTIC")
	surge := g.rollout.maxSurge
	if surge == 0 {
		surge = len(g.zones)
	}
	out.UpdatePolicy.MaxSurge.Fixed, out.UpdatePolicy.MaxSurge.Calculated = surge, surge
	if g.config.Stateful {
		out.Status.Stateful.HasStatefulConfig = true
		out.StatefulPolicy = map[string]any{"preservedState": map[string]any{
			"disks": map[string]any{"data": map[string]string{"autoDelete": "ON_PERMANENT_INSTANCE_DELETION"}},
		}}
	}
	if g.regional() {
		out.UpdatePolicy.InstanceRedistributionType = pick(g.redistributes() || g.config.Shape == "ANY" && !g.config.NoRedistribution, "PROACTIVE", "NONE")
		out.DistributionPolicy = &gceDistributionPolicy{TargetShape: g.config.Shape}
		for _, zone := range g.zones {
			url := gceURL("projects/" + g.config.Project + "/zones/" + zone)
			out.DistributionPolicy.Zones = append(out.DistributionPolicy.Zones, map[string]string{"zone": url})
		}
	}
}

func (g *MIG) wireSlot(s *gceSlot) gceManagedInstance {
	out := gceManagedInstance{
		Instance: gceURL(g.instancePath(s.zone, s.name)), Name: s.name, ID: s.id,
		InstanceStatus: s.status, CurrentAction: s.action, Version: gceVersion{InstanceTemplate: gceURL(s.template.path)},
	}
	if s.queued {
		out.Instance = ""
	}
	if s.deleting() {
		out.Version = gceVersion{}
	}
	if !g.c.behavior.OmitTargetStatus {
		out.TargetStatus = s.targetStatus
	}
	if s.failure != nil && !g.c.behavior.ErrorsOnlyInListErrors {
		e := gceError{Code: s.failure.Code, Message: s.failure.Message}
		if g.c.behavior.ErrorDetails {
			e.ErrorDetails = s.failure.details
		}
		out.LastAttempt = &gceLastAttempt{gceErrors{[]gceError{e}}}
	}
	return out
}

func (g *MIG) wireError(e gceLoggedError) gceListedError {
	out := gceListedError{Error: gceError{Code: e.Code, Message: e.Message}, Timestamp: gceTime(e.at)}
	if e.instance != "" {
		url := gceURL(g.instancePath(e.zone, e.instance))
		if g.c.behavior.PartialErrorURLs {
			url = "zones/" + e.zone + "/instances/" + e.instance
		}
		out.InstanceActionDetails = &gceActionDetails{e.action, url, gceVersion{InstanceTemplate: gceURL(e.template.path)}}
	}
	return out
}

func (t *gceTemplate) wire() map[string]any {
	properties := map[string]any{
		"machineType": t.MachineType,
		"scheduling":  map[string]any{"provisioningModel": t.provisioningModel(), "preemptible": t.Spot},
		"disks": []map[string]any{{
			"boot": true, "type": "PERSISTENT",
			"initializeParams": map[string]string{"diskType": t.DiskType, "diskSizeGb": strconv.Itoa(t.DiskGB)},
		}},
		"networkInterfaces": []map[string]any{{"accessConfigs": []map[string]string{{"type": "ONE_TO_ONE_NAT"}}}},
	}
	if t.Reservation != "" {
		properties["reservationAffinity"] = map[string]any{
			"consumeReservationType": "SPECIFIC_RESERVATION", "key": "compute.googleapis.com/reservation-name", "values": []string{t.Reservation},
		}
	}
	if t.GPUs > 0 {
		properties["guestAccelerators"] = []map[string]any{{"acceleratorType": t.GPUType, "acceleratorCount": t.GPUs}}
	}
	return map[string]any{
		"kind": "compute#instanceTemplate", "name": path.Base(t.path), "selfLink": gceURL(t.path), "properties": properties,
	}
}
