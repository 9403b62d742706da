package readiness

import (
	"strings"
	"testing"

	"github.com/gkeup/gkeup/internal/kube/kubetest"
)

func TestComputeStatus_ReadsConventions(t *testing.T) {
	const ready = "{type: Ready, status: 'True'}"
	for status, expected := range map[string]Status{
		"conditions: [{type: Attached, status: 'False', message: no secret}]":                    {State: InProgress, Message: "Attached is False: no secret"},
		"conditions: [{type: ConfigurationCreateSuccess, status: 'False', reason: ScrapeError}]": {State: InProgress, Message: "ScrapeError"},
		"conditions: [" + ready + ", {type: Degraded, status: 'True'}]":                          {State: InProgress, Message: "Degraded is True"},
		"conditions: [" + ready + ", {type: Synced, status: 'False'}]":                           {State: InProgress, Message: "Synced is False"},
		"conditions: [" + ready + ", {type: BackupFailed, status: 'True'}]":                      {State: Ready},
		"conditions: [{type: Available, status: 'True'}, {type: Failed, status: 'False'}]":       {State: Ready},
		"conditions: [{type: Available, status: 'True', observedGeneration: 1}]":                 {State: InProgress, Message: "its controller"},
		"conditions: [" + ready + ", {type: Error, status: 'True', observedGeneration: 1}]":      {State: Ready},
		"conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded}]":   {State: InProgress, Message: "ProgressDeadlineExceeded"},
		"conditions: [{type: Gardened, status: 'False'}]":                                        {State: Unchecked, Message: "no known convention"},
		"ancestors: [{conditions: [{type: Accepted, status: 'False', message: conflict}]}]":      {State: InProgress, Message: "conflict"},
		"phase: Degraded, message: aborted, observedGeneration: '2'":                             {State: InProgress, Message: "phase is Degraded: aborted"},
		"conditions: [{type: Available, status: 'False', reason: NoPodReady}]":                   {State: InProgress, Message: "NoPodReady"},
		"phase: Healthy, observedGeneration: '1'":                                                {State: InProgress, Message: "its controller"},
		"phase: Paused, conditions: [{type: Healthy, status: 'False'}]":                          {State: Unchecked, Message: "phase is Paused"},
		"phase: Provisioning":                            {State: InProgress, Message: "Provisioning"},
		"state: NOT_READY":                               {State: InProgress, Message: "NOT_READY"},
		"health: {status: green}":                        {State: Ready},
		"phase: Running, members: [{syncState: Failed}]": {State: InProgress, Message: "members.syncState is Failed"},
		"phase: Running, lastBackup: {phase: Failed}":    {State: Ready},
		"healthy: false, errors: [denied]":               {State: InProgress, Message: "healthy is false"},
		"observedGeneration: 2":                          {State: Unchecked, Message: "no known convention"},
	} {
		actual := ComputeStatus(kubetest.ParseObject(t, "example.com/v1", "Widget", "metadata: {generation: 2}, status: {"+status+"}"))
		if actual.State != expected.State || !strings.Contains(actual.Message, expected.Message) {
			t.Errorf("{%s}: status = %+v, expected %+v", status, actual, expected)
		}
	}
}
