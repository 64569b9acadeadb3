from datetime import datetime, timedelta
from enum import StrEnum

from pydantic import BaseModel

from benchmarks.policies.cases import Trade
from stategate import Fact, Money, Write


class Level(StrEnum):
    BACHELOR = "bachelor"
    MASTER = "master"


class Course(BaseModel):
    code: str
    credits: int
    needs: list[str]


class Student(Fact):
    level: Level
    grades: dict[str, int]
    average: float
    deadline: datetime


class Enrol(Write):
    courses: list[Course]
    shares: list[int]
    at: datetime
    grant: Money


LOAD = {Level.BACHELOR: 30, Level.MASTER: 36}
MATHS = {"code": "M2", "credits": 6, "needs": ["M1"]}
trade = Trade(
    Enrol,
    Student,
    level="master",
    grades={"M1": 70},
    average=3.6,
    deadline="2024-09-01T12:00:00Z",
    courses=[MATHS],
    shares=[50, 50],
    at="2024-08-01T12:00:00Z",
    grant="0",
)


def prerequisites_are_passed(call: Enrol, student: Student) -> bool:
    for course in call.courses:
        for code in course.needs:
            if student.grades.get(code, 0) < 50:
                return False
    return True


def prerequisites_were_taken(call: Enrol, student: Student) -> bool:
    return all(code in student.grades for course in call.courses for code in course.needs)


def prerequisites_above_50(call: Enrol, student: Student) -> bool:
    return all(student.grades[code] > 50 for course in call.courses for code in course.needs)


trade.case(
    [prerequisites_are_passed], prerequisites_were_taken, prerequisites_above_50, grades={"M1": 50}
)


def load_is_bearable(call: Enrol, student: Student) -> bool:
    return sum([course.credits for course in call.courses]) <= LOAD[student.level]


def at_most_36_credits(call: Enrol) -> bool:
    return sum(course.credits for course in call.courses) <= 36


def at_most_30_credits(call: Enrol) -> bool:
    return sum(course.credits for course in call.courses) <= 30


trade.case(
    [load_is_bearable], at_most_36_credits, at_most_30_credits, courses=[MATHS | {"credits": 33}]
)


def no_course_twice(call: Enrol) -> bool:
    seen = set()
    for course in call.courses:
        if course.code in seen:
            return False
        seen.add(course.code)
    return True


def codes_are_distinct(call: Enrol) -> bool:
    return len({course.code for course in call.courses}) == len(call.courses)


def credits_are_distinct(call: Enrol) -> bool:
    return len({course.credits for course in call.courses}) == len(call.courses)


trade.case(
    [no_course_twice],
    codes_are_distinct,
    credits_are_distinct,
    courses=[MATHS, MATHS | {"code": "M3"}],
)


def grant_is_earned(call: Enrol, student: Student) -> bool:
    if student.average >= 3.8:
        cap = 5000
    elif student.average >= 3.5:
        cap = 2000
    else:
        cap = 0
    return call.grant <= cap


def no_grant_below_3(call: Enrol, student: Student) -> bool:
    return call.grant == 0 or student.average > 3


def no_grant_at_3_5(call: Enrol, student: Student) -> bool:
    return call.grant == 0 or student.average > 3.5


trade.case([grant_is_earned], no_grant_below_3, no_grant_at_3_5, average=3.5, grant="100")


def is_in_time(call: Enrol, student: Student) -> bool:
    return call.at - student.deadline <= timedelta(minutes=15)


def less_than_an_hour_late(call: Enrol, student: Student) -> bool:
    return (call.at - student.deadline).total_seconds() < 3600


def never_late(call: Enrol, student: Student) -> bool:
    return call.at <= student.deadline


trade.case([is_in_time], less_than_an_hour_late, never_late, at="2024-09-01T12:10:00Z")


def shares_are_in_order(call: Enrol) -> bool:
    return sum(call.shares) == 100 and call.shares == sorted(call.shares, reverse=True)


def largest_share_comes_first(call: Enrol) -> bool:
    return call.shares[0] == max(call.shares)


def first_share_is_a_majority(call: Enrol) -> bool:
    return call.shares[0] > 50


trade.case([shares_are_in_order], largest_share_comes_first, first_share_is_a_majority)
