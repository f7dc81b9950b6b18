// Command acme-servers is a target plugin for Acme, a made-up cloud. It shows
// all that a cloud outside this repository has to write.
package main

import "github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli"

func main() { cli.RunTarget(driver) }
