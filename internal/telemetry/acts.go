package telemetry

import (
	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/schema"
)

// Act is something that is done to a session, a snapshot or an image, other than a cell.
type Act string

// The acts. docs/operations.md says what each means, and which fields it has.
const (
	ActCommand        Act = "command"
	ActNetwork        Act = "network"
	ActPause          Act = "pause"
	ActMove           Act = "move"
	ActResume         Act = "resume"
	ActSnapshot       Act = "snapshot"
	ActCheckpoint     Act = "checkpoint"
	ActStartFrom      Act = "start_from"
	ActRollback       Act = "rollback"
	ActFork           Act = "fork"
	ActCopy           Act = "copy"
	ActDeleteSnapshot Act = "delete_snapshot"
	ActRecover        Act = "recover"
	ActLose           Act = "lose"
	ActFenced         Act = "fenced"
	ActFailed         Act = "save_failed"
	ActNameImage      Act = "name_image"
	ActDeleteImage    Act = "delete_image"
	ActCopyImage      Act = "copy_image"
)

// Write logs the act's audit record. Fields are names and values in turn.
func (a Act) Write(log hclog.Logger, tenant string, tier schema.Tier, fields ...any) {
	log.Info("act", append([]any{"act", string(a), "tenant", tenant, "tier", string(tier)}, fields...)...)
}

// Operate logs a call of an operator's, before it is made. The tenant is "*" if the call is about all.
func Operate(log hclog.Logger, operator, tenant string, fields ...any) {
	log.Info("operator", append([]any{"operator", operator, "tenant", tenant}, fields...)...)
}
