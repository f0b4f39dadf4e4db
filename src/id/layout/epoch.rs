//! A layout's epoch, as people type it. All text here is in lower case.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;

use super::{BadLayout, refuse};
use crate::id::time::UnixMillis;

/// Without what source code adds to a number: `1_288_834_974_657L`.
pub(super) fn plain_number(value: &str) -> String {
    value.strip_suffix('l').unwrap_or(value).replace('_', "")
}

pub(super) fn read_epoch(value: &str) -> Result<UnixMillis, BadLayout> {
    let number = plain_number(value);
    let epoch = if let Ok(millis) = number.parse::<i64>() {
        let value = &number;
        // As milliseconds these fall in the 1970s or after 2590, which nobody means.
        let begins_with_date =
            || value[..8].parse::<Date>().is_ok_and(|date| (1970..2200).contains(&date.year()));
        let lookalike = match value.len() {
            4 if (1970..3000).contains(&millis) => Some("a year"),
            8 if value.parse::<Date>().is_ok() => Some("a date"),
            12 | 14 if begins_with_date() => Some("a date and time"),
            12 if value.as_str() < "40" && DateTime::strptime("%y%m%d%H%M%S", value).is_ok() => {
                Some("a date and time")
            }
            _ if millis <= 0 => None,
            9 | 10 => Some("Unix seconds"),
            ..=11 => Some("a date or a spreadsheet's count of days"),
            _ => None,
        };
        if let Some(other) = lookalike {
            refuse!("The epoch {value} could be {other} or Unix milliseconds; use YYYY-MM-DD.");
        }
        UnixMillis(millis)
    } else {
        let Some(time) = read_time(without_utc(value)?) else {
            refuse!(
                "The epoch \"{value}\" is not Unix milliseconds, a whole date with the year first \
                 (2026-01-31) or the month's name (31 Jan 2026), or an RFC 3339 time."
            );
        };
        if time.subsec_nanosecond() % 1_000_000 != 0 {
            refuse!("The epoch \"{value}\" is not a whole millisecond.");
        }
        UnixMillis(time.as_millisecond())
    };
    if epoch.0 < 0 || epoch.to_timestamp().is_none() {
        refuse!("The epoch \"{value}\" is not in the years 1970 to 9999.");
    }
    Ok(epoch)
}

/// Takes off the zone `UTC` or `GMT`, which is the default.
fn without_utc(value: &str) -> Result<&str, BadLayout> {
    let Some((time, after)) = value.split_once("utc").or_else(|| value.split_once("gmt")) else {
        return Ok(value);
    };
    let after = after.replace(' ', "");
    let Some(digits) = after.strip_prefix(['+', '-']).map(|offset| offset.replace(':', "")) else {
        return Ok(if after.is_empty() { time.trim_end() } else { value });
    };
    match digits.parse::<u16>() {
        Ok(0) => Ok(time.trim_end()),
        Ok(number) => {
            let (hours, minutes) =
                if digits.len() > 2 { (number / 100, number % 100) } else { (number, 0) };
            refuse!(
                "UTC{after} is on one side of Greenwich to people, and on the other to POSIX. Write \
                 the offset alone, as {}{hours:02}:{minutes:02}, where + is east.",
                &after[..1]
            )
        }
        Err(_) => Ok(value),
    }
}

/// The date that begins `value`, and the rest. Only forms that cannot be misread count.
fn read_date(value: &str) -> Option<(Date, &str)> {
    const WITH_NAMES: [&str; 7] =
        ["%d %B %Y", "%d %b %Y", "%d-%b-%Y", "%B %d %Y", "%b %d %Y", "%a %d %b %Y", "%a %b %d %Y"];
    let (date, rest) = value.split_at(value.find(['t', ' ', '+', 'z']).unwrap_or(value.len()));
    let date = date.replace(['/', '.'], "-");
    if date.find('-') == Some(4) {
        return Some((Date::strptime("%Y-%m-%d", date).ok()?, rest));
    }
    WITH_NAMES.into_iter().find_map(|format| {
        let (date, length) = BrokenDownTime::parse_prefix(format, value).ok()?;
        // "Jan 2026" would be the 20th of January in the year 26.
        Some((date.to_date().ok().filter(|date| date.year() >= 1000)?, value.get(length..)?))
    })
}

/// A date, then perhaps a time, then perhaps a zone.
fn read_time(value: &str) -> Option<Timestamp> {
    let (date, time) = read_date(value)?;
    let time = time.strip_prefix('t').unwrap_or(time).replace(' ', "");
    let midnight = if time.starts_with(|c: char| c.is_ascii_digit()) { "" } else { "00:00" };
    let text = format!("{date}T{midnight}{time}");
    let in_utc = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    // A named zone would be dropped without a word by the zoneless reading.
    if text.contains('[') { None } else { text.parse().ok().or_else(in_utc) }
}
