//! Tells when a new spec asks for nothing but new content in files that no program has to hear of.

use super::host::files;
use super::state::SectionState;
use crate::wire::{File, HostSpec};

/// The files to write, if that is all that lies between the section and this spec. Whatever else
/// has drifted stays in the facts, and a whole apply repairs it next.
pub fn sufficient_files(last: &SectionState, spec: &HostSpec) -> Option<Vec<File>> {
    if !last.complete || without_content(&last.spec) != without_content(spec) {
        return None;
    }
    let pairs = spec.files_with_secrets().zip(last.spec.files_with_secrets());
    let changed = Vec::from_iter(pairs.filter(|(new, old)| new != old).map(|(new, _)| new));
    let is_inert = |file: &File| {
        let mut watched =
            spec.units.iter().flat_map(|it| it.reload_on.iter().chain(&it.restart_on));
        files::stands_alone(file)
            && !spec.restarts.contains_key(&file.path)
            && !watched.any(|path| *path == file.path)
    };
    (!changed.is_empty() && changed.iter().all(is_inert)).then_some(changed)
}

fn without_content(spec: &HostSpec) -> HostSpec {
    let mut spec = spec.clone();
    spec.files.iter_mut().for_each(|file| file.content = "".into());
    spec
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::{Checker, Restartable, Secret, TRUST_FOLDER, Unit, UnitState};

    type Edit = fn(&mut HostSpec);

    /// For a new /etc/motd, after an edit of both specs and one of the new spec alone.
    fn written(both: Edit, new: Edit) -> Option<Vec<String>> {
        let file =
            |path: &str| File { path: path.into(), content: "a".into(), mode: 0, check: None };
        let mut spec =
            HostSpec { files: vec![file("/etc/motd"), file("/etc/issue")], ..HostSpec::default() };
        both(&mut spec);
        let mut last = SectionState { spec: spec.clone(), ..SectionState::default() };
        spec.files[0].content = "is MARK".into();
        new(&mut spec);
        assert_eq!(sufficient_files(&last, &spec), None, "the last attempt had not ended");
        last.complete = true;
        Some(sufficient_files(&last, &spec)?.iter().map(|it| it.content.to_string()).collect())
    }

    fn unit() -> Unit {
        let (reload_on, restart_on) = (Vec::new(), Vec::new());
        Unit { name: "a.service".into(), state: UnitState::Running, reload_on, restart_on }
    }

    #[test]
    fn only_the_changed_file_is_written_and_with_its_secrets() {
        let secret: Edit = |it| it.secrets = [("MARK".into(), Secret::new("open"))].into();
        assert_eq!(written(secret, |_| {}), Some(vec!["is open".into()]));
    }

    #[test]
    fn a_repair_or_any_other_change_takes_a_whole_apply() {
        let edits: [Edit; 5] = [
            |it| it.files[0].content = "a".into(),
            |it| it.files[1].mode = 0o600,
            |it| it.files.truncate(1),
            |it| it.packages.push("curl".into()),
            |it| it.units.push(unit()),
        ];
        for (index, edit) in edits.into_iter().enumerate() {
            assert_eq!(written(|_| {}, edit), None, "edit {index}");
        }
    }

    #[test]
    fn a_file_that_a_program_has_to_hear_of_takes_a_whole_apply() {
        let edits: [Edit; 6] = [
            |it| it.files[0].check = Some(Checker::Haproxy),
            |it| it.files[0].path = "/etc/systemd/system/a.service".into(),
            |it| it.files[0].path = format!("{TRUST_FOLDER}a.crt"),
            |it| it.units.push(Unit { reload_on: vec!["/etc/motd".into()], ..unit() }),
            |it| it.units.push(Unit { restart_on: vec!["/etc/motd".into()], ..unit() }),
            |it| it.restarts = [("/etc/motd".into(), vec![Restartable::Unit("a".into())])].into(),
        ];
        for (index, edit) in edits.into_iter().enumerate() {
            assert_eq!(written(edit, |_| {}), None, "edit {index}");
        }
    }
}
