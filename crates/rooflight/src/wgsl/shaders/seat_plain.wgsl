// Gives each team a line, or a slice of one.

fn find_seat(group: u32) -> bool {
    take_seat(team_in(group));
    return true;
}
