package mig

import (
	"context"
	"path"
	"regexp"
	"strconv"
	"strings"

	"google.golang.org/api/compute/v1"
)

// readMachineType looks the type up, since a name may hide its vCPUs and
// built-in GPUs. Beside an error it gives what the name does say.
func (p *pool) readMachineType(ctx context.Context, url string) (*compute.MachineType, error) {
	name := path.Base(url)
	byName := &compute.MachineType{GuestCpus: vCPUsInName(name)}
	if isCustom(name) {
		return byName, nil
	}
	var err error
	for _, zone := range p.layout.zones {
		var read *compute.MachineType
		if read, err = p.machineType(ctx, zone, name); err == nil {
			return read, nil
		} else if !notFound(err) {
			break
		}
	}
	return byName, err
}

// isCustom reports whether the type is one that no catalogue lists.
func isCustom(name string) bool { return strings.Contains(name, "custom") }

var (
	// The number in e2-custom-medium-4096 is its memory.
	sharedCoreE2 = regexp.MustCompile(`^e2-(custom-)?(micro|small|medium)\b`)
	// firstNumber finds the 4 in n2-standard-4, n2-custom-4-8192 and
	// c3-standard-4-lssd, and none in a2-highgpu-4g or ct5lp-hightpu-4t.
	firstNumber = regexp.MustCompile(`-(\d{1,4})(-|$)`)
)

// vCPUsInName gives 0 if the name does not say.
func vCPUsInName(name string) int64 {
	if sharedCoreE2.MatchString(name) {
		return 2
	}
	found := firstNumber.FindStringSubmatch(name)
	if found == nil {
		return 0
	}
	n, _ := strconv.ParseInt(found[1], 10, 64) // The pattern admits only a few digits.
	return n
}
