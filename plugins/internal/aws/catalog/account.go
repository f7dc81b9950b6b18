// Package catalog describes the AWS drivers' keys, and AWS's errors, instance
// types and quotas. It uses no SDK, so that every binary can link it to
// validate files and explain errors.
package catalog

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

const (
	keyRegion             = "aws_region"
	keyAccessKeyID        = "aws_access_key_id"
	keySecretAccessKey    = "aws_secret_access_key"
	keySessionToken       = "aws_session_token"
	keyCredentialProvider = "aws_credential_provider"
	keyRoleARN            = "aws_role_arn"
	keyExternalID         = "aws_external_id"

	// fallbackRegion is the stock target's.
	fallbackRegion = "us-east-1"

	maxExternalIDLength = 1224
)

var (
	regionForm     = regexp.MustCompile(`^[a-z][a-z0-9-]{1,62}$`)
	externalIDForm = regexp.MustCompile(`^[\w+=,.@:/-]{2,}$`)
	accountInARN   = regexp.MustCompile(`^arn:[^:]*:[^:]*:[^:]*:([^:]+):`)
)

func driver(name string, poolKeys []string, poolID func(provider.PoolConfig) (string, error)) provider.Driver {
	return provider.Driver{
		Name:      name,
		AgentKeys: []string{keyAccessKeyID, keySecretAccessKey, keySessionToken, keyCredentialProvider, keyRoleARN, keyExternalID, KeyQueue},
		PoolKeys:  append([]string{keyRegion}, poolKeys...),
		Explain:   explain,
		Identify:  identify,
		PoolID:    poolID,
		CheckConnect: func(block *settings.Block) {
			ParseCredentials(block)
			ParseQueue(block)
			Region(block, func() string { return "" })
		},
	}
}

func identify(attributes map[string]string) provider.Identity {
	id := provider.Identity{MachineID: attributes["unique.platform.aws.instance-id"]}
	if id.MachineID == "" {
		return id
	}
	id.Zone = attributes["platform.aws.placement.availability-zone"]
	if market := refusal.Market(attributes["platform.aws.instance-life-cycle"]); market == refusal.Spot || market == refusal.OnDemand {
		id.Market = market
	}
	return id
}

// Credentials say who the plugin is to AWS. With neither Static nor
// InstanceRole set, the SDK's default chain decides.
type Credentials struct {
	Static, InstanceRole bool
	KeyID, Secret, Token string
	// RoleARN is a role to assume, if any, and ExternalID what its trust policy asks for.
	RoleARN, ExternalID string
}

// ParseCredentials reads an agent's plugin block.
func ParseCredentials(block *settings.Block) Credentials {
	c := Credentials{
		KeyID: block.String(keyAccessKeyID), Secret: block.String(keySecretAccessKey), Token: block.String(keySessionToken),
		RoleARN: block.String(keyRoleARN), ExternalID: block.String(keyExternalID),
	}
	// As in the stock target, half a key pair is no key pair.
	c.Static = c.KeyID != "" && c.Secret != ""
	c.InstanceRole = !c.Static && block.Keyword(keyCredentialProvider, "", "ec2_role") != ""
	if c.RoleARN != "" && (AccountOf(c.RoleARN) == "" || !strings.Contains(c.RoleARN, ":role/")) {
		block.Reject(keyRoleARN, `an ARN such as "arn:aws:iam::123456789012:role/autoscaler"`)
	}
	switch {
	case c.ExternalID == "":
	case c.RoleARN == "":
		block.Reject(keyExternalID, "no value without aws_role_arn")
	case !externalIDForm.MatchString(c.ExternalID) || len(c.ExternalID) > maxExternalIDLength:
		block.Reject(keyExternalID, "2 to 1224 letters, digits and _+=,.@:/-")
	}
	return c
}

// DefaultRegion gives the region of a pool that names none, or "". It is an
// argument because only the SDK reads profiles.
type DefaultRegion func() string

// Region gives aws_region, or else the default.
func Region(block *settings.Block, fallback DefaultRegion) string {
	region := block.String(keyRegion)
	if region == "" {
		return cmp.Or(fallback(), fallbackRegion)
	}
	if !regionForm.MatchString(region) {
		block.Reject(keyRegion, `a region such as "eu-west-1"`)
	}
	return region
}

// poolID names a resource in a region. An assumed role's account is part of
// the name, since one agent may scale like-named groups in several accounts.
func poolID(block *settings.Block, region string, resource ...string) string {
	prefix := cmp.Or(AccountOf(block.String(keyRoleARN)), "aws")
	return strings.Join(append([]string{prefix, region}, resource...), "/")
}

// AccountOf gives an ARN's account in the form that offerings use, or "".
func AccountOf(resource string) string {
	if account := submatch(accountInARN, resource); account != "" {
		return "aws:" + account
	}
	return ""
}
