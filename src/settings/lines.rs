//! The server's own `snowflake_id.*` lines: its configuration files as they are now,
//! and its command line. They show what the settings cannot: a name that is unknown,
//! a value that was rejected, and the server's value under one that a role has set.

use std::collections::BTreeMap;
use std::ffi::CString;

use once_cell::sync::OnceCell;

use super::{LAYOUT, PREFIX, Text, define};
use crate::error::{Error, Result};
use crate::pg::xact::guc::Line;
use crate::pg::{guc, process};

/// A name that was unknown when the postmaster preloaded the library.
static TYPO_AT_START: OnceCell<String> = OnceCell::new();

pub(super) fn note_names_at_start<'a>(mut names: impl Iterator<Item = &'a str>) {
    if let Some(name) = names.find(|name| !define::is_known(name)) {
        TYPO_AT_START.get_or_init(|| name.into());
    }
}

pub struct Lines {
    /// The line that counts for each name, which is in lower case.
    lines: BTreeMap<String, Line>,
    has_bad_file: bool,
    pub is_complete: bool,
}

impl Lines {
    pub fn read() -> Self {
        let mut lines = Self { lines: BTreeMap::new(), has_bad_file: false, is_complete: false };
        lines.has_bad_file = !guc::read_files(|name, line| lines.add(name, line));
        lines.is_complete = lines.add_command_line().is_ok() && !lines.has_bad_file;
        lines
    }

    /// Takes `-c name=value`, `-cname=value` and `--name=value`. `postmaster.opts` has
    /// them too, but does not escape quotes.
    fn add_command_line(&mut self) -> std::io::Result<()> {
        let arguments = std::fs::read(format!("/proc/{}/cmdline", process::postmaster_id()))?;
        for argument in arguments.split(|byte| *byte == 0) {
            let option = argument.strip_prefix(b"--").or(argument.strip_prefix(b"-c"));
            let mut parts = option.unwrap_or(argument).splitn(2, |byte| *byte == b'=');
            if let (Some(name), Some(value)) = (parts.next(), parts.next()) {
                let name = String::from_utf8_lossy(name).replace('-', "_");
                self.add(name.as_bytes(), Line::on_command_line(CString::new(value)?));
            }
        }
        Ok(())
    }

    fn add(&mut self, name: &[u8], line: Line) {
        let name = String::from_utf8_lossy(name).to_lowercase();
        if name.starts_with(PREFIX) {
            self.lines.insert(name, line);
        }
    }

    pub fn get(&self, name: &str) -> Option<&Line> {
        self.lines.get(name)
    }

    /// What `setting` would be after a restart.
    pub fn value_of(&self, setting: &Text) -> &str {
        let value = self.get(&setting.to_string()).map_or(setting.default, |line| &line.value);
        value.to_str().unwrap_or_default().trim()
    }

    /// A typo also counts if it is gone but the layout that it meant is not yet in force.
    pub fn require_known_names(&self) -> Result<()> {
        let layout = define::of(&LAYOUT);
        let in_force = layout.digest(&LAYOUT.get().unwrap_or_default());
        let corrected =
            TYPO_AT_START.get().filter(|_| layout.digest(self.value_of(&LAYOUT)) != in_force);
        match self.lines.keys().find(|name| !define::is_known(name)).or(corrected) {
            Some(name) => Err(Error::UnknownSetting(name.clone())),
            None => Ok(()),
        }
    }

    /// A sentence for each line that has no effect.
    pub fn mistakes(&self) -> Vec<String> {
        let mistake = |(name, line): (&String, &Line)| {
            let (value, text) = (line.value.to_string_lossy(), define::TEXTS.iter());
            let reason = match text.into_iter().find(|text| text.setting.to_string() == *name) {
                Some(definition) => definition.canonical(&value).err()?,
                None if !define::is_known(name) => {
                    return Some(format!("{name} is not a setting."));
                }
                None if line.apply(name, false) => return None,
                None => format!("\"{value}\" is out of range, or has an unknown unit."),
            };
            Some(format!("{name} is invalid: {reason}"))
        };
        let sentence = "The configuration files have an error, so a reload changes nothing.";
        let bad_file = self.has_bad_file.then(|| sentence.to_owned());
        self.lines.iter().filter_map(mistake).chain(bad_file).collect()
    }
}
