//! Calendar periods.
//!
//! They are counted on the zone's calendar from a Monday that began a year, so they do not depend
//! on when they are asked for. An hour that a change of the clocks skips is empty, and one that it
//! repeats goes to the period before.

use std::ops::Range;

use jiff::civil::{self, DateTime};
use jiff::{SignedDuration, Span};

use pgrx::datum::Interval;

use crate::pg::{Instant, guc, instant_of_timestamp, spi};
use crate::schema::refusal::Refusal;

const MOST: usize = 10_000;
const ORIGIN: DateTime = civil::datetime(2001, 1, 1, 0, 0, 0, 0);
const POSTGRES_EPOCH: DateTime = civil::datetime(2000, 1, 1, 0, 0, 0, 0);
const HOUR_MICROS: i64 = 3_600_000_000;
/// More than any zone's offset, and than any jump of its clocks.
const SLACK_HOURS: i64 = 48;

const ZONE: &str =
    "SELECT name FROM pg_timezone_names WHERE lower(name) = lower(replace(btrim($1), ' ', '_'))";

#[derive(Clone, Copy)]
enum Length {
    Months(i64),
    Hours(i64),
}

pub struct Period {
    /// What a partition's name ends in.
    pub suffix: String,
    pub time: Range<Instant>,
}

/// Those that cover a span of time.
pub fn covering(every: Interval, since: Instant, until: Instant, zone: &str) -> Vec<Period> {
    if !since.is_finite() || !until.is_finite() || since > until {
        Refusal::BadSpan.raise();
    }
    let length = Length::of(every).unwrap_or_else(|| Refusal::BadPeriod.raise());
    let utc = zone.trim().eq_ignore_ascii_case("UTC").then(|| String::from("UTC"));
    let known = utc.or_else(|| spi::one(ZONE, &[zone.into()]));
    let zone = known.unwrap_or_else(|| Refusal::UnknownZone(zone).raise());
    let (first, last) =
        (length.number_at(since, -SLACK_HOURS), length.number_at(until, SLACK_HOURS));
    let count = (last - first) as usize;
    if count > 2 * MOST {
        Refusal::TooManyPeriods(count).raise();
    }

    let starts: Vec<_> = (first..=last + 1).map(|number| length.start(number)).collect();
    let instant = |local: &DateTime| Instant(instant_of_timestamp(micros_of(*local)));
    let mut instants: Vec<_> =
        guc::with(&[(c"TimeZone", &zone)], || starts.iter().map(instant).collect());
    // A time that the clocks skip is read as a later one, which may be after the next period's start.
    for place in (1..instants.len()).rev() {
        instants[place - 1] = instants[place - 1].min(instants[place]);
    }

    let is_wanted = |time: &Range<_>| {
        !time.is_empty() && time.end > since && (time.start < until || time.start <= since)
    };
    let spans = starts.iter().zip(instants.windows(2).map(|pair| pair[0]..pair[1]));
    let period = |(start, time): (&DateTime, _)| Period {
        suffix: start.strftime(length.pattern()).to_string(),
        time,
    };
    let periods: Vec<_> = spans.filter(|(_, time)| is_wanted(time)).map(period).collect();
    if periods.len() > MOST {
        Refusal::TooManyPeriods(periods.len()).raise();
    }
    periods
}

/// The time, taken as UTC, that a partition's name ends in. A name that was taken has a number after its date.
pub fn date_in(name: &str) -> Option<Instant> {
    let mut fields: Vec<_> =
        name.rsplit('_').take_while(|field| field.parse::<u16>().is_ok()).take(5).collect();
    fields.reverse();
    let fields = &fields[fields.iter().rposition(|field| field.len() == 4)?..];
    date(fields).or_else(|| date(&fields[..fields.len() - 1]))
}

fn date(fields: &[&str]) -> Option<Instant> {
    if !(1..=4).contains(&fields.len()) || fields[1..].iter().any(|field| field.len() != 2) {
        return None;
    }
    let field = |place: usize, default| fields.get(place).unwrap_or(&default).parse().ok();
    let day = civil::Date::new(fields[0].parse().ok()?, field(1, "1")?, field(2, "1")?).ok()?;
    Some(Instant(micros_of(day.to_datetime(civil::Time::new(field(3, "0")?, 0, 0, 0).ok()?))))
}

fn micros_of(time: DateTime) -> i64 {
    time.duration_since(POSTGRES_EPOCH).as_micros() as i64
}

impl Length {
    fn of(every: Interval) -> Option<Self> {
        let (months, days, micros) = (every.months(), every.days(), every.micros());
        let hours = i64::from(days) * 24 + micros / HOUR_MICROS;
        match months {
            1.. if days == 0 && micros == 0 => Some(Self::Months(months.into())),
            0 if hours > 0 && micros % HOUR_MICROS == 0 && (hours % 24 == 0 || 24 % hours == 0) => {
                Some(Self::Hours(hours))
            }
            _ => None,
        }
    }

    fn pattern(self) -> &'static str {
        match self {
            Self::Months(months) if months % 12 == 0 => "%Y",
            Self::Months(_) => "%Y_%m",
            Self::Hours(hours) if hours % 24 == 0 => "%Y_%m_%d",
            Self::Hours(_) => "%Y_%m_%d_%H",
        }
    }

    /// That of the period which holds a time in UTC, some hours later.
    fn number_at(self, time: Instant, later: i64) -> i64 {
        let since = SignedDuration::from_micros(time.0) + SignedDuration::from_hours(later);
        let time = POSTGRES_EPOCH.saturating_add(since);
        let month = (i64::from(time.year()) - 2001) * 12 + i64::from(time.month()) - 1;
        match self {
            Self::Months(months) => month.div_euclid(months),
            Self::Hours(hours) => time.duration_since(ORIGIN).as_secs().div_euclid(hours * 3600),
        }
    }

    /// The calendar is cut at the years 1 and 9999, which are beyond every layout.
    fn start(self, number: i64) -> DateTime {
        let start = match self {
            Self::Months(months) => ORIGIN
                .saturating_add(Span::new().months((number * months).clamp(-200_000, 200_000))),
            Self::Hours(hours) => ORIGIN.saturating_add(SignedDuration::from_hours(number * hours)),
        };
        start.max(civil::datetime(1, 1, 1, 0, 0, 0, 0))
    }
}
