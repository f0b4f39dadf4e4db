//! Layouts as text: what people type, and the one canonical form.

use std::cmp::Reverse;
use std::fmt;
use std::str::FromStr;

use super::epoch::{plain_number, read_epoch};
use super::{BadLayout, Field, Layout, MAX_TEXT_BYTES, presets, refuse};
use crate::id::time::UnixMillis;

const FIELDS: [&str; 4] = ["time", "datacenter", "machine", "sequence"];
const MAX_UNIT_MILLIS: i64 = 3_600_000;

/// What source code and configuration files put between pairs, and around values.
const IGNORED: [char; 9] =
    [',', ';', '"', '\'', '`', '\u{2018}', '\u{2019}', '\u{201c}', '\u{201d}'];

/// The year 294277, where PostgreSQL's timestamps end.
const END_OF_TIME: UnixMillis = UnixMillis(9_224_318_016_000_000);

impl FromStr for Layout {
    type Err = BadLayout;

    fn from_str(text: &str) -> Result<Self, BadLayout> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(BadLayout::too_long());
        }
        let (preset, given) = read(text)?;
        let (_, base) = read(preset)?;
        let epoch = given.epoch.or(base.epoch).unwrap_or_default();
        let unit_millis = given.unit_millis.or(base.unit_millis).unwrap_or(1);
        let fields = if given.fields.is_empty() { base.fields } else { given.fields };
        arrange(epoch, unit_millis, fields)
    }
}

/// The canonical form. Marks store its fingerprint, so it must not change.
impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "epoch={} unit={}ms", self.epoch, self.unit_millis)?;
        let fields = [self.time, self.datacenter, self.machine, self.sequence];
        let mut fields = Vec::from_iter(FIELDS.into_iter().zip(fields));
        fields.sort_by_key(|(_, field)| Reverse(field.shift));
        for (name, field) in fields.iter().filter(|(_, field)| field.bits > 0) {
            write!(f, " {name}={}", field.bits)?;
        }
        Ok(())
    }
}

/// The `key=value` pairs of one text.
#[derive(Default)]
struct Pairs {
    epoch: Option<UnixMillis>,
    unit_millis: Option<i64>,
    fields: Vec<(String, u32)>,
}

/// Splits `text` into its preset's definition and its own pairs.
fn read(text: &str) -> Result<(&'static str, Pairs), BadLayout> {
    let text = text.to_lowercase().replace(IGNORED, " ").replace('=', " = ");
    let words: Vec<&str> = text.split_whitespace().collect();
    if words.is_empty() {
        refuse!("The text is empty.");
    }

    // A value runs up to the next key, so it may hold spaces ("10 ms").
    let mut groups = vec![0];
    groups.extend((1..words.len()).filter(|&i| words[i] == "=").map(|i| i - 1));
    groups.push(words.len());
    let mut groups = groups.windows(2).map(|bounds| &words[bounds[0]..bounds[1]]);

    let preset = match groups.next().unwrap_or_default() {
        [] => presets::DEFAULT,
        name if let Some(preset) = presets::find(&name.concat()) => preset,
        [name] => return Err(unknown_preset(name)),
        [_, extra, ..] => refuse!("\"{extra}\" is not of the form key=value."),
    };
    let mut pairs = Pairs::default();
    let mut seen = Vec::new();
    for group in groups {
        let [key, _, value @ ..] = group else {
            refuse!("A key has no value.");
        };
        if let Some(name) = value.iter().find(|word| presets::find(word).is_some()) {
            refuse!("The preset \"{name}\" must come first.");
        }
        let own_name = own_name(key);
        if let Some((_, earlier)) = seen.iter().find(|(seen, _)| *seen == own_name) {
            refuse!("\"{own_name}\" is given twice, as \"{earlier}\" and as \"{key}\".");
        }
        seen.push((own_name, key));
        pairs.set(own_name, &value.join(" "))?;
    }
    Ok((preset, pairs))
}

fn unknown_preset(name: &str) -> BadLayout {
    let known: Vec<&str> = presets::PRESETS.iter().map(|(name, _)| *name).collect();
    BadLayout(format!("\"{name}\" is not a preset. The presets are {}.", known.join(", ")))
}

/// Other generators have other names for the same fields.
fn own_name(key: &str) -> &str {
    match key {
        "timestamp" => "time",
        "worker" | "node" => "machine",
        key => key,
    }
}

impl Pairs {
    fn set(&mut self, key: &str, value: &str) -> Result<(), BadLayout> {
        match key {
            "epoch" => self.epoch = Some(read_epoch(value)?),
            "unit" => self.unit_millis = Some(read_unit(value)?),
            _ if FIELDS.contains(&key) => match plain_number(value).parse::<u8>() {
                Ok(bits) => self.fields.push((key.to_owned(), bits.into())),
                Err(_) => refuse!("The width of {key} must be 0 to 63 bits, not \"{value}\"."),
            },
            _ => refuse!(
                "\"{key}\" is not a key. The keys are epoch, unit, time, datacenter, machine and \
                 sequence."
            ),
        }
        Ok(())
    }
}

fn read_unit(value: &str) -> Result<i64, BadLayout> {
    let digits = value.find(|c: char| !c.is_ascii_digit()).unwrap_or(value.len());
    let (count, suffix) = value.split_at(digits);
    let millis = match (count.parse::<i64>(), suffix.trim()) {
        (Ok(count), "ms") => count,
        (Ok(count), "s") => count.saturating_mul(1000),
        _ => refuse!("The unit \"{value}\" is not whole milliseconds (10ms) or seconds (1s)."),
    };
    if !(1..=MAX_UNIT_MILLIS).contains(&millis) {
        refuse!("The unit \"{value}\" is not between 1ms and 3600s.");
    }
    Ok(millis)
}

/// Places `widths`, given from high bits to low.
fn arrange(
    epoch: UnixMillis,
    unit_millis: i64,
    mut widths: Vec<(String, u32)>,
) -> Result<Layout, BadLayout> {
    let sum = |widths: &[(String, u32)]| widths.iter().map(|(_, bits)| bits).sum::<u32>();
    let given = sum(&widths);
    // A layout of 64 bits counts the sign as the time's top bit, which is never set in a bigint ID.
    if let (64, Some((_, time @ 1..))) = (given, widths.iter_mut().find(|(name, _)| name == "time"))
    {
        *time -= 1;
    }
    let total = sum(&widths);
    if total > 63 {
        refuse!("The fields take {given} bits; an ID has 63, or 64 with its sign.");
    }
    let field = |wanted: &str| {
        let mut shift = total;
        for (name, bits) in &widths {
            shift -= bits;
            if name == wanted && *bits > 0 {
                return Field { shift, bits: *bits };
            }
        }
        Field::default()
    };
    let [time, datacenter, machine, sequence] = FIELDS.map(field);
    let layout = Layout { epoch, unit_millis, time, datacenter, machine, sequence };
    if layout.time.bits == 0 || layout.sequence.bits == 0 {
        refuse!("The fields must include time and sequence: naming one field replaces them all.");
    }
    if layout.time.shift + layout.time.bits != total {
        refuse!("The time field must come first.");
    }
    if layout.sequence.bits > 31 || layout.worker_field().bits > 31 {
        refuse!("The sequence and the worker ID may take 31 bits each at most.");
    }
    if layout.end() >= END_OF_TIME {
        refuse!("The time field reaches past the year 294276, where timestamps end.");
    }
    Ok(layout)
}
