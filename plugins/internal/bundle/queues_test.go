package bundle

import (
	"maps"
	"testing"
)

func TestEachPluginNeedsAQueueOfItsOwn(t *testing.T) {
	files := chain(t)
	withQueues := func(first, second string) []string {
		s := maps.Clone(files).edit(t, agentFile, `backoff_max = "2m"`, `interruption_queue = "`+first+`"`)
		s[agentFile] += "target \"asg\" {\n  driver = \"aws-asg\"\n  config = { interruption_queue = \"" + second + "\" }\n}\n"
		return s.validate(t)
	}
	const queue = "https://sqs.us-east-1.amazonaws.com/123456789012/notices"
	requireFindings(t, withQueues(queue, queue+"-2"))
	requireFindings(t, withQueues(queue, "https://queue.amazonaws.com/123456789012/notices"),
		`agent.hcl:10: error: target "asg" at agent.hcl:27 has the same interruption_queue`)
	requireFindings(t, withQueues("notices", ""), `agent.hcl:10: error: interruption_queue = "notices": expected an SQS queue's URL`)
}
