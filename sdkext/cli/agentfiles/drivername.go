package agentfiles

import (
	"strings"

	"github.com/hashicorp/nomad-autoscaler/plugins"
)

const windowsSuffix = ".exe"

// NameOn gives what an agent's block must say as its driver on an operating
// system, and so what the plugin must call itself. On Windows the agent prefers
// a file to a built-in driver only if the driver's name ends in ".exe".
func NameOn(goos, driver string) string {
	if goos == "windows" && IsBuiltIn(driver) {
		return driver + windowsSuffix
	}
	return driver
}

// Canonical undoes NameOn.
func Canonical(driver string) string {
	if name := strings.TrimSuffix(driver, windowsSuffix); IsBuiltIn(name) {
		return name
	}
	return driver
}

// IsBuiltIn reports whether the agent has a driver of this name that a plugin can replace.
func IsBuiltIn(driver string) bool {
	return driver == plugins.InternalTargetGCEMIG || driver == plugins.InternalTargetAWSASG
}
