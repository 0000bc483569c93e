#pragma once

#include "core/advice/advice.h"
#include "core/report/table.h"
#include "ui/session.h"

namespace ql::ui {

/// Works out the advice for the open file and the user's machine: the sizes first, and then the errors.
class Advisor : public QObject {
    Q_OBJECT

public:
    struct Answer {
        std::shared_ptr<const Survey> surveyed;
        Advice advice;
        Table table;
        std::vector<std::string> notes;
    };

    explicit Advisor(Session& session);

    /// Nothing is worked out for a file until this is called.
    void start();
    /// Null until there is one for this file and this machine.
    const Answer* answer() const { return answer_.get(); }
    /// Even with an answer, it is a fault of the file that would stop any conversion, such as a NaN in the sample.
    const std::optional<Error>& failure() const { return failure_; }

signals:
    void changed();

private:
    void forget();
    void advise_anew();

    Session& session_;
    bool is_started_ = false;
    std::shared_ptr<const Survey> surveyed_;
    std::shared_ptr<const ErrorEstimates> estimates_;
    std::shared_ptr<const Answer> answer_;
    std::optional<Error> failure_;
    BackgroundJob surveying_;
    BackgroundJob advising_;
};

}  // namespace ql::ui
