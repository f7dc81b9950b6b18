package inventory

// overshootSlack keeps the cap from being too tight for a small goal.
const overshootSlack = 5

// OvershootCap is the most that one pool may run and have requested. Parked
// requests and dead machines do not count towards the goal, so without it a
// wrong belief about the cloud could add to them for ever.
func OvershootCap(goal int) int { return max(2*goal, goal+overshootSlack) }

// RoomUnderCap is Room, as far as the cap for the goal allows.
func (p *Pool) RoomUnderCap(goal int) int {
	return min(p.Room(), max(0, OvershootCap(goal)-p.Tally().Committed()))
}
