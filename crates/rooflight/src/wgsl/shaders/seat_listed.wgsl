// Gives each team one entry of a worklist in one line. The host knows only how many entries there can be, so it returns
// false in the workgroups that are left over.

fn find_seat(group: u32) -> bool {
    let listed = min(listed_load(Index())[0].x, params.settings.capacity);
    let teams = params.points * listed;
    // After an early return, FXC would not see that the result is the same in all threads.
    let is_needed = group * TEAMS < teams;
    if is_needed {
        // Neighbouring teams go across first, and then take neighbouring entries.
        let across = select(1u, params.axes[VECTOR_AXIS].count, COLUMNS);
        let team = min(team_in(group), teams - 1u);
        let number = team / across;
        take_seat(select(params.points, number / listed * across + team % across, team == team_in(group)));
        let entry = parts_unpack(parts_raw_at(parts_entry(Index(), number % listed)))[0];
        part = Part(entry.x, entry.y, entry.z, entry.w);
        if SLICED {
            seat.index[SLICE_AXIS] = part.detail >> MARK_BITS;
        }
    }
    return is_needed;
}
